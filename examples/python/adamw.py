"""An AdamW optimiser in one CUDA kernel, checked and timed against torch.optim.AdamW.

Usage: python3 examples/python/adamw.py [--steps N]    it needs PyTorch and a GPU

The model is a small transformer. Its 288 tensors are small, so a step is bound by its launches.
"""

import argparse
import statistics
import time
from collections.abc import Callable

import hkcache as hk
import torch

RATE, BETA1, BETA2, EPSILON, DECAY = 1e-3, 0.9, 0.999, 1e-8, 0.01
BLOCK, LANES, ROUNDS = 256, 8, 9

PROGRAM = hk.Program(
    """
    struct corrections { float first, second; };

    // The count of steps stays on the device, so that a captured graph advances it too.
    __global__ void begin_step(int *step, corrections *c) {
      ++*step;
      *c = {float(1 - pow(BETA1, *step)), float(sqrt(1 - pow(BETA2, *step)))};
    }

    __global__ void adamw(int n, float rate, const corrections *c, const float *grad, float *param,
                          float *mean, float *square) {
      int i = blockIdx.x * blockDim.x + threadIdx.x;
      if (i >= n) return;
      float g = grad[i];
      float m = mean[i] = float(BETA1) * mean[i] + float(1 - BETA1) * g;
      float v = square[i] = float(BETA2) * square[i] + float(1 - BETA2) * g * g;
      float change = m / c->first / (sqrtf(v) / c->second + float(EPSILON));
      param[i] -= rate * (float(DECAY) * param[i] + change);
    }
    """,
    options=[f"-DBETA1={BETA1}", f"-DBETA2={BETA2}", f"-DEPSILON={EPSILON}", f"-DDECAY={DECAY}"],
)

Step = Callable[[], object]


class AdamW:
    def __init__(self, params: list[torch.Tensor]) -> None:
        self.count = torch.zeros(1, dtype=torch.int32, device="cuda")
        self.corrections = torch.zeros(2, device="cuda")
        self.state = [(p.numel(), p, torch.zeros_like(p), torch.zeros_like(p)) for p in params]
        self.batch = hk.Batch()

    def step(self) -> None:
        PROGRAM.begin_step[1, 1](self.count, self.corrections)
        for n, p, mean, square in self.state:
            launch = PROGRAM.adamw[-(-n // BLOCK), BLOCK]
            launch(n, RATE, self.corrections, p.grad, p, mean, square)

    def step_in_a_batch(self) -> None:
        batch = self.batch
        batch.add(PROGRAM.begin_step[1, 1], self.count, self.corrections)
        batch.join()
        for i, (n, p, mean, square) in enumerate(self.state):
            batch.lane(i % LANES)  # the tensors do not depend on each other
            launch = PROGRAM.adamw[-(-n // BLOCK), BLOCK]
            batch.add(launch, n, RATE, self.corrections, p.grad, p, mean, square)
        batch.submit()


def make_params() -> list[torch.Tensor]:
    """The same parameters and gradients at each call."""
    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(128, 4, 512, device="cuda")
    params = [p.detach().clone() for _ in range(24) for p in layer.parameters()]
    for p in params:
        p.grad = torch.randn_like(p)
    return params


def pytorch_step(params: list[torch.Tensor], for_graph: bool, **how: bool) -> Step:
    optimiser = torch.optim.AdamW(
        params, RATE, (BETA1, BETA2), EPSILON, DECAY, capturable=for_graph, **how
    )
    step: Step = optimiser.step
    return step


def captured(step: Step) -> Step:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    replay: Step = graph.replay
    return replay


WAYS: dict[str, Callable[[list[torch.Tensor], bool], Step]] = {
    "PyTorch, a tensor at a time": lambda p, graph: pytorch_step(p, graph, foreach=False),
    "PyTorch, default (foreach)": lambda p, graph: pytorch_step(p, graph, foreach=True),
    "PyTorch, fused=True": lambda p, graph: pytorch_step(p, graph, fused=True),
    "hkcache": lambda p, graph: AdamW(p).step,
    "hkcache, in a batch": lambda p, graph: AdamW(p).step_in_a_batch,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=10, help=f"in each of {ROUNDS} timed rounds")
    steps = parser.parse_args().steps

    runs, owners = {}, []
    for name, make in WAYS.items():
        for in_graph in (False, True):
            params = make_params()
            step = make(params, in_graph)
            step()  # this compiles, and makes PyTorch's state
            owners.append(step)  # a graph does not keep the tensors that it uses
            runs[name, in_graph] = params, captured(step) if in_graph else step

    times: dict[tuple[str, bool], list[float]] = {key: [] for key in runs}
    for _ in range(ROUNDS):
        for key, (_, step) in runs.items():
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(steps):
                step()
            torch.cuda.synchronize()
            times[key].append((time.perf_counter() - start) / steps)

    expected, _ = next(iter(runs.values()))
    for params, _ in runs.values():
        torch.testing.assert_close(params, expected, rtol=1e-4, atol=1e-5)
    print(f"All agree after {1 + ROUNDS * steps} steps on {len(expected)} tensors.")
    print(f"{'microseconds a step':<30}{'eager':>8}{'graph':>8}")
    for name in WAYS:
        eager, graph = (1e6 * statistics.median(times[name, g]) for g in (False, True))
        print(f"{name:<30}{eager:8.0f}{graph:8.0f}")


if __name__ == "__main__":
    main()
