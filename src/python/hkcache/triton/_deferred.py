"""Calls in a batch that need Triton's own launch, and so are made when the batch is submitted.

The variables that a grid function or a heuristic reads may change before then. So both are called
when the call is added, for every config that an autotuner may choose.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

from triton.runtime import Heuristics, driver

Named = dict[str, Any]


def _choices(stages: list[Any], given: Named, chosen: Named) -> Iterator[Named]:
    """What the configs and heuristics set, for each way in which the autotuners may choose."""
    if not stages:
        yield chosen
    elif isinstance(stages[0], Heuristics):
        try:
            for name, function in stages[0].values.items():
                chosen = chosen | {name: function(given | chosen)}
        except Exception:  # pruning may drop this config, and otherwise the submit raises it
            return
        yield from _choices(stages[1:], given, chosen)
    else:
        for config in stages[0].configs:
            yield from _choices(stages[1:], given, chosen | config.all_kwargs())


class Call:
    def __init__(self, stages: list[Any], jit: Any, args: tuple[Any, ...], kwargs: Named) -> None:
        self._stages, self._jit, self.args, self.kwargs = stages, jit, args, kwargs
        self._given = dict(zip(stages[0].arg_names if stages else (), args)) | kwargs
        self._choices = list(_choices(stages, self._given, {}))

    def check_choices(self) -> None:
        if list(_choices(self._stages, self._given, {})) != self._choices:
            raise ValueError(
                "a Triton kernel's heuristics or configs give other values now than when it was "
                "added to the batch; submit the batch before you change what they read"
            )

    def settle_grid(self, grid: Any) -> Any:
        if not callable(grid):
            return tuple(grid)
        if self._jit is None:
            raise TypeError("a batch cannot take this kernel with a grid function; pass a tuple")
        names = self._jit.arg_names
        given = {each.name: each.default for each in self._jit.params if each.has_default}
        given |= dict(zip(names, self.args)) | self.kwargs
        tuned = [name for name in names if any(name in chosen for chosen in self._choices)]
        grids: list[tuple[list[Any], Any, Named]] = []
        for chosen in self._choices:
            meta = {name: (given | chosen).get(name) for name in names}
            choice = [meta[name] for name in tuned]
            try:
                grids.append((choice, tuple(grid(meta)), meta))
            except Exception as error:  # pruning may drop this config
                if len(self._choices) == 1:
                    raise
                grids.append((choice, error, meta))

        def settled(meta: Named) -> Any:
            for choice, result, left in grids:
                if choice == [meta[name] for name in tuned]:
                    if isinstance(result, Exception):
                        raise result
                    meta.update({name: left[name] for name in names if name not in tuned})
                    return result
            raise ValueError(
                f"'{self._jit.__name__}' got a config that it does not list; tune it first"
            )

        return settled


@dataclass
class Deferred:
    device: int
    launch: Callable[..., object]
    call: Call

    def submit(self, stream: int) -> None:
        self.call.check_choices()
        with self._move_to(stream):
            self.launch(*self.call.args, **self.call.kwargs)

    def _move_to(self, stream: int) -> Any:
        """Triton launches on PyTorch's current device and stream."""
        active, torch = driver.active, sys.modules.get("torch")
        current = active.get_current_device(), active.get_current_stream(self.device)
        if current == (self.device, stream):
            return nullcontext()
        if torch is None:
            raise ValueError(
                "without PyTorch, a batch with a call that Triton launches must be submitted on "
                "Triton's current device and stream"
            )
        own = torch.cuda.ExternalStream(stream, self.device) if stream else None
        return torch.cuda.stream(own or torch.cuda.default_stream(self.device))
