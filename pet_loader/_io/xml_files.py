"""Parses XML that may come from anywhere."""

from pathlib import Path
from typing import NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from pet_loader._base import limits
from pet_loader._io.text import past_limit, read_bytes
from pet_loader.errors import AnnotationError


def read_xml(path: Path | str) -> Element:
    """Returns a file's root element.

    Entities other than XML's own are refused, so a file can neither swell in memory nor refer to
    another file or a URL.
    """
    data = read_bytes(path)
    if not data.strip():
        raise AnnotationError("it is empty")
    builder, parser = TreeBuilder(), expat.ParserCreate()
    opened: list[Element] = []
    deepest = limits.NESTING.value

    def start(tag: str, attributes: dict[str, str]) -> None:
        if len(opened) >= deepest:
            raise past_limit("it", limits.NESTING)
        opened.append(builder.start(tag, attributes))

    parser.StartElementHandler = start
    parser.EndElementHandler = lambda _: builder.end(opened.pop().tag)
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = parser.SkippedEntityHandler = _refuse_entity
    try:
        parser.Parse(data, True)
    except AnnotationError:
        raise
    except expat.ExpatError as error:
        line = b"".join(data.splitlines()[error.lineno - 1 : error.lineno]).strip()
        found = f" in {line!r:.80}" if line else ""
        raise AnnotationError(f"it is not well-formed XML ({error}){found}") from None
    except (LookupError, ValueError) as error:
        raise AnnotationError(f"its encoding cannot be read ({error}); save it as UTF-8") from None
    return builder.close()


def _refuse_entity(name: str, *details: object) -> NoReturn:
    raise AnnotationError(f"it has the entity {name!r}, and XML entities are not allowed")
