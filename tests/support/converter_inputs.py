"""Writes small datasets in the layouts of Pascal VOC and Cityscapes."""

import io

import numpy as np
from PIL import Image

SIZE = "<size><width>60</width><height>40</height></size>"


def voc_object(name="dog", corners=(11, 6, 30, 25), extra=""):
    tags = zip(("xmin", "ymin", "xmax", "ymax"), corners, strict=False)
    box = "".join(f"<{tag}>{value}</{tag}>" for tag, value in tags)
    return f"<object>{extra}<name>{name}</name><bndbox>{box}</bndbox></object>"


def voc_xml(*objects, head=SIZE):
    return f"<annotation>{head}{''.join(objects)}</annotation>"


CLEAN = voc_xml(voc_object())


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def encoded(pixels, kind="PNG"):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind)
    return file.getvalue()


def painted(*rects, size_wh=(60, 40)):
    values = np.zeros(size_wh[::-1], np.uint16)
    for value, x0, y0, x1, y1 in rects:
        values[y0:y1, x0:x1] = value
    return values


def write_voc(root, files, listing=None):
    for name, xml in files.items():
        write(root / f"Annotations/{name}.xml", xml)
        write(root / f"JPEGImages/{name}.jpg", encoded(np.zeros((40, 60, 3), np.uint8), "JPEG"))
    write(root / "ImageSets/Main/train.txt", "\n".join(files) if listing is None else listing)
    return root


def write_cityscapes(root, maps):
    for name, values in maps.items():
        write(root / f"gtFine/train/{name}_gtFine_instanceIds.png", encoded(values))
        photo = encoded(np.zeros((*values.shape, 3), np.uint8))
        write(root / f"leftImg8bit/train/{name}_leftImg8bit.png", photo)
    return root


def column(records, key):
    return [record[key] for record in records]
