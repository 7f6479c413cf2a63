"""Calls in a batch that need Triton's own launch, and so are made when the batch is submitted."""

import sys
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

from triton.runtime import Heuristics, driver

Named = dict[str, Any]


@dataclass
class Deferred:
    device: int
    launch: Callable[..., object]
    args: tuple[Any, ...]
    kwargs: Named

    def submit(self, stream: int) -> None:
        """Triton launches on PyTorch's current device and stream."""
        place: Any = nullcontext()
        active = driver.active
        if (active.get_current_device(), active.get_current_stream(self.device)) != (
            self.device,
            stream,
        ):
            cuda = sys.modules["torch"].cuda
            own = cuda.ExternalStream(stream, self.device) if stream else None
            place = cuda.stream(own or cuda.default_stream(self.device))
        with place:
            self.launch(*self.args, **self.kwargs)


def _outcomes(stages: list[Any], given: Named, chosen: Named) -> Iterator[tuple[Named, Named]]:
    """For each way in which the autotuners may choose: the arguments, and the chosen ones."""
    if not stages:
        yield given, chosen
    elif isinstance(stages[0], Heuristics):
        for name, function in stages[0].values.items():
            given = given | {name: function(given)}
        yield from _outcomes(stages[1:], given, chosen)
    else:
        for config in stages[0].configs:
            more = config.all_kwargs()
            yield from _outcomes(stages[1:], given | more, chosen | more)


def settle_grid(stages: list[Any], jit: Any, grid: Any, args: tuple[Any, ...], kwargs: Named) -> Any:
    """Calls a grid function now, for every config, as its variables may change before the submit."""
    if not callable(grid):
        return tuple(grid)
    if jit is None:
        raise TypeError("a batch cannot take this kernel with a grid function; pass a tuple")
    defaults = {each.name: each.default for each in jit.params if each.has_default}
    outcomes = list(_outcomes(stages, dict(zip(jit.arg_names, args)) | kwargs, {}))
    tuned = [name for name in jit.arg_names if any(name in chosen for _, chosen in outcomes)]
    grids: list[tuple[list[Any], Any]] = []
    for given, _ in outcomes:
        meta = {name: (defaults | given).get(name) for name in jit.arg_names}
        try:
            grids.append(([meta[name] for name in tuned], tuple(grid(meta))))
        except Exception as error:  # pruning may drop this config
            if len(outcomes) == 1:
                raise
            grids.append(([meta[name] for name in tuned], error))

    def settled(meta: Named) -> Any:
        for choice, result in grids:
            if choice == [meta[name] for name in tuned]:
                if isinstance(result, Exception):
                    raise result
                return result
        raise ValueError(f"'{jit.__name__}' got a config that it does not list; tune it first")

    return settled
