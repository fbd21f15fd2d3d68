"""Makes mmengine's Runner build our loaders, and resume them without decoding."""

import logging
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import count, islice
from operator import attrgetter
from typing import Any, TypeVar

from pet_loader.openmmlab._build import build_dataloader, build_planned
from pet_loader.openmmlab._loader import EpochLoader
from pet_loader.openmmlab._planner import PlansItself
from pet_loader.openmmlab._registry import NotBuiltIn
from pet_loader.openmmlab._scope import PLANNED_SCOPES, SCOPES, building_for, toolbox_class
from pet_loader.openmmlab._transform import Compose

Runner = TypeVar("Runner")

# MMagic's hook for this dataset takes the loader apart, and builds torch's from the pieces.
_LEFT_TO_RUNNER = "GrowScaleImgDataset"


def feed_runner(runner: Runner, **options: Any) -> Runner:
    """Makes a Runner build our loaders from its config's dataloader blocks, and returns it.

        feed_runner(Runner.from_cfg(cfg)).train()

    A resumed run goes on with the batch that the saved one would have got next.

    Args:
        runner: One that has not yet built its loops.
        options: Keywords of `build_dataloader`, such as `backend`. The seed and the scope are the
            Runner's.
    """
    _feed(runner, options)
    return runner


def _feed(runner: Any, options: Mapping[str, Any]) -> None:
    loops = runner._train_loop, runner._val_loop, runner._test_loop
    if not all(isinstance(loop, Mapping | None) for loop in loops):
        raise RuntimeError(
            "This Runner has already built a loop, with its loader. Call feed_runner right after "
            "making the Runner."
        )
    scope = getattr(runner.default_scope, "scope_name", None)
    options = {"scope": scope if scope in SCOPES else "mmengine", **options}
    runner.build_dataloader = partial(_build, runner, options)

    class ResumeLoaderHook(toolbox_class("mmengine.hooks.Hook")):  # type: ignore[misc]
        def before_train(self, runner: Any) -> None:
            if "seed" not in options:
                _follow_seed(runner, options)

        def before_train_epoch(self, runner: Any) -> None:
            _take_over_switching(runner, options["scope"])
            _take_over_skipping(runner.train_loop)

        def after_train(self, runner: Any) -> None:
            if isinstance(runner.train_loop.dataloader, EpochLoader):
                runner.train_loop.dataloader.close()  # an endless one would go on loading

    runner.register_hook(ResumeLoaderHook(), "LOWEST")


def _build(runner: Any, options: Mapping[str, Any], dataloader: Any, **arguments: Any) -> Any:
    if not isinstance(dataloader, Mapping):
        return dataloader
    dataset = dataloader.get("dataset")
    if isinstance(dataset, Mapping) and _LEFT_TO_RUNNER in str(dataset.get("type")):
        message = "The Runner builds the loader of %s itself, since its hook needs torch's."
        logging.getLogger("pet_loader").warning(message, _LEFT_TO_RUNNER)
        return type(runner).build_dataloader(dataloader, **arguments)
    if isinstance(dataset, Mapping) and options["scope"] in PLANNED_SCOPES:
        try:
            dataloader = {**dataloader, "dataset": _planned(runner, options["scope"], dataloader)}
        except NotBuiltIn as error:  # its worker processes are faster than our threads would be
            message = "The Runner builds this loader itself, off the fast path. %s"
            logging.getLogger("pet_loader").warning(message, error)
            return type(runner).build_dataloader(dataloader, **arguments)
    loader = build_dataloader(dataloader, **{"seed": _seed_of(runner), **options})
    loader._starts_on_demand = True  # the loop calls `iter` before it knows whether it resumes
    return loader


def _planned(runner: Any, scope: str, block: Mapping[str, Any]) -> Any:
    """Returns our dataset, if it can also plan what a hook will switch it to."""
    with building_for(scope):
        if block == runner._train_dataloader:
            for hook in _switching_hooks(runner):
                Compose(hook.switch_pipeline)
        return build_planned(block["dataset"])


def _switching_hooks(runner: Any) -> list[Any]:
    return [hook for hook in runner.hooks if type(hook).__name__ == "PipelineSwitchHook"]


def _take_over_switching(runner: Any, scope: str) -> None:
    """Puts our steps in place of those that mmdet's `PipelineSwitchHook` has just set."""
    dataset = runner.train_loop.dataloader.dataset
    switched = [hook for hook in _switching_hooks(runner) if hook._has_switched]
    if switched and isinstance(dataset, PlansItself) and type(dataset.pipeline) is not Compose:
        with building_for(scope):
            dataset.pipeline = Compose(
                max(switched, key=attrgetter("switch_epoch")).switch_pipeline
            )


def _seed_of(runner: Any) -> int:
    """Returns the seed that all ranks share."""
    return runner.seed - (runner.rank if runner._randomness_cfg.get("diff_rank_seed") else 0)


def _follow_seed(runner: Any, options: Mapping[str, Any]) -> None:
    """Builds the training loader again if a checkpoint has brought another seed."""
    loop, block = runner.train_loop, runner._train_dataloader
    is_ours = isinstance(loop.dataloader, EpochLoader) and isinstance(block, Mapping)
    if is_ours and loop.dataloader._recipe.seed != _seed_of(runner):
        loop.dataloader = _build(runner, options, {**block, "dataset": loop.dataloader.dataset})


def _take_over_skipping(loop: Any) -> None:
    """Hides the finished iterations from a loop, which would fetch a batch for each of them."""
    is_by_iteration = hasattr(loop, "dataloader_iterator")
    if is_by_iteration and isinstance(loop.dataloader, EpochLoader) and loop.iter < loop.max_iters:
        loop.dataloader_iterator = _batches_after(loop, loop.iter)
        loop._iter = 0


def _batches_after(loop: Any, done: int) -> Iterator[Any]:
    loop._iter = done
    loader = loop.dataloader
    is_endless = any(islice(loader.batch_sampler, len(loader), len(loader) + 1))
    first_epoch, skipped = (0, done) if is_endless else divmod(done, len(loader))
    for epoch in count(first_epoch):
        loader.set_epoch(epoch)
        if epoch == first_epoch and skipped:
            loader._skip(skipped)
        yield from loader
