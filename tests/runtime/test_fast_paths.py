"""The fast paths against the plain one."""

import copy
import importlib.util
import os
import subprocess
import sys

import pytest
import torch

from modsed_cli.config.architecture import Architecture
from modsed_cli.config.settings import Features, Sizes
from modsed_cli.models import convolution
from modsed_cli.models.detector import Detector
from modsed_cli.models.kernels import shared_memory
from modsed_cli.models.kernels.gate_cpu import norm_gate_pool
from modsed_cli.models.layers import cpu_bfloat16
from modsed_cli.models.recurrent import BiGRU, run_together
from modsed_cli.runtime.runtime import Runtime

CPU = torch.device("cpu")
needs_triton = pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="Triton is not installed")


def check_scan(kernels, cells, clips):
    torch.manual_seed(0)
    grus, inputs = (
        [BiGRU(width, cells) for width in (5, 9)],
        [torch.randn(clips, 7, w, requires_grad=True) for w in (5, 9)],
    )
    leaves, pull = [*inputs, *(p for gru in grus for p in gru.parameters())], torch.randn(2, clips, 7, 2 * cells)
    results = []
    for choice in (None, kernels):
        for gru in grus:
            gru.kernels = choice
        states = torch.stack(run_together(grus, inputs))
        results.append((states, torch.autograd.grad((states * pull).sum(), leaves)))
    torch.testing.assert_close(*results, atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("cells", [6, 32])
def test_the_cpu_scan_equals_nn_gru(cells):
    check_scan("cpu", cells, 6)


@needs_triton
def test_the_triton_scan_equals_nn_gru_in_the_interpreter():
    code = """
from runtime.test_fast_paths import check_scan, shared_memory
for shared_memory.bytes_on in (lambda device: 10**6, lambda device: 0):  # with resident weights, and without
    check_scan("triton", 20, 18)
check_scan("triton", 32, 2)
"""
    environment = os.environ | {"TRITON_INTERPRET": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)


@needs_triton
@pytest.mark.parametrize("name", ["_forward", "_backward"])
@pytest.mark.parametrize(("card", "kilobytes"), [(86, 99), (89, 99), (90, 227), (120, 99)])
def test_the_triton_scan_compiles_within_each_cards_shared_memory(name, card, kilobytes):
    import triton
    from triton.backends.compiler import GPUTarget

    from modsed_cli.models.kernels import scan_triton

    kernel, resident = getattr(scan_triton, name), shared_memory.needed_bytes(128, True) <= 1024 * kilobytes
    constants = {"FRAMES": 156, "CELLS": 128, "TILE": 128, "ROWS": 16, "RESIDENT": resident}
    aligned = {(at,): [["tt.divisibility", 16]] for at, key in enumerate(kernel.arg_names) if key not in constants}
    types = dict.fromkeys(constants, "constexpr") | {"clips": "i32", "biases": "*fp32", "gates": "*fp32"}
    signature = {key: types.get(key, "*bf16") for key in kernel.arg_names}
    source = triton.compiler.ASTSource(kernel, signature, constants, aligned)
    compiled = triton.compile(source, GPUTarget("cuda", card, 32), {"num_warps": 8, "num_stages": 1})
    assert compiled.metadata.shared <= shared_memory.needed_bytes(128, resident) <= 1024 * kilobytes


@pytest.mark.parametrize(
    "choices",
    [
        {"sizes": Sizes(channels=(4, 8, 8, 8), cells=8, latent=4, strf_pairs=2, strf_channels=(4, 4, 4)), "strf": True},
        {"sizes": Sizes(channels=(4, 8, 8), cells=8, strided=True), "model": "baseline", "dynamic_conv": True},
    ],
)
def test_outputs_and_gradients_equal_the_plain_paths(choices):
    torch.manual_seed(0)
    model, mels = (
        Detector(Architecture(features=Features(n_mels=21), classes=("a", "b"), dropout=0, **choices)),
        torch.randn(3, 48, 21),
    )
    results = []
    for plain in (True, False):
        network = Runtime(CPU, plain).for_training(copy.deepcopy(model))
        output = network(mels)
        (output.frames.square().sum() + output.clips(torch.ones(3, 12)).sum()).backward()
        gradients = [parameter.grad for parameter in network.parameters()]
        results.append((output.frames, gradients, Runtime(CPU, plain).for_inference(network)(mels).frames))
    torch.testing.assert_close(*results, atol=2e-5, rtol=1e-3)


def test_fused_dropout_has_its_rate_and_the_gradient_of_its_own_mask():
    torch.manual_seed(0)
    gate, x = torch.nn.Linear(8, 8), torch.randn(4, 8, 50, 20, requires_grad=True)
    fused = norm_gate_pool(x.chunk(2), torch.nn.Identity(), gate, 0.25, (1, 1))
    expected = gate(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2) * x.sigmoid() * (fused != 0) / 0.75
    dropped = (fused == 0).float()
    assert dropped.mean().item() == pytest.approx(0.25, abs=0.01)
    for axis, distance in [(0, 1), (0, 2), (1, 1), (2, 1), (3, 1)]:  # neighbours, and the parts, draw independently
        assert (dropped * dropped.roll(distance, axis)).mean().item() == pytest.approx(0.25**2, abs=0.006)
    torch.testing.assert_close(fused, expected, atol=1e-5, rtol=1e-4)
    torch.testing.assert_close(
        *(torch.autograd.grad(y.square().sum(), x) for y in (fused, expected)), atol=1e-4, rtol=1e-4
    )


@pytest.mark.parametrize(("bfloat16", "allowed"), [(False, 1e-5), (True, 0.02)])
@pytest.mark.parametrize(("channels", "frames", "bands"), [(3, 31, 9), (1, 30, 8)])
def test_a_batch_in_parts_is_normalised_as_one(monkeypatch, bfloat16, allowed, channels, frames, bands):
    monkeypatch.setattr(convolution, "PART_VALUES", 2 * 8 * frames * bands)
    torch.manual_seed(0)
    plain = convolution.GatedBlock(channels, 8, (2, 2), dropout=0, strided=False, dynamic=False)
    torch.nn.init.normal_(plain.norm.weight), torch.nn.init.normal_(plain.norm.bias)
    fused, pull = copy.deepcopy(plain), torch.randn(5, 8, 15, 4)
    means = torch.arange(5.0).view(5, 1, 1, 1)  # those of the parts differ
    x = (torch.randn(5, channels, frames, bands) + means).requires_grad_()
    fused.fused, results = True, []
    for block in (plain, fused):
        with cpu_bfloat16(bfloat16 and block.fused):
            output, later = block(x), copy.deepcopy(block).eval()(x)
        leaves = [x, block.conv.weight, *block.norm.parameters(), *block.gate.parameters()]
        results.append([output, later, *torch.autograd.grad((output * pull).sum(), leaves), *block.norm.buffers()])
    assert results[1][0].dtype == (torch.bfloat16 if bfloat16 else torch.float32)
    for expected, found in zip(*results, strict=True):
        assert (found - expected).double().norm() <= allowed * expected.double().norm()


@pytest.mark.skipif(not Runtime(CPU).supports_bf16, reason="this CPU has no bfloat16")
@pytest.mark.parametrize(("channels", "trained_in_bf16"), [(64, True), (64, False), (32, True)])
def test_detection_rounds_only_a_wide_network_that_was_trained_so(channels, trained_in_bf16):
    torch.manual_seed(0)
    architecture = Architecture(
        features=Features(n_mels=16), classes=("a", "b"), sizes=Sizes(channels=(8, 8, channels))
    )
    network, mels = Detector(architecture).eval(), torch.randn(2, 48, 16)
    expected = network.outputs(mels)
    error = (Runtime(CPU).for_inference(network, trained_in_bf16).outputs(mels) - expected).abs().max()
    assert 1e-6 < error < 1e-3 if channels == 64 and trained_in_bf16 else error < 1e-6


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_gpus_convolution_stack_compiles_as_one_graph(dynamic):
    stack, x = convolution.gated_stack(1, 16, Sizes(channels=(4, 8, 8)), 0, dynamic), torch.randn(2, 1, 16, 16)
    torch.testing.assert_close(torch.compile(stack, fullgraph=True, backend="eager")(x), stack(x))
