"""The Engram ops in PyTorch, in forms that torch.compile can fuse."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

EPSILON, LEAST_D = 1e-5, 1e-6

Function = Callable[..., Tensor | tuple[Tensor, ...]]


def norm(x: Tensor, scale: Tensor) -> Tensor:
    return F.rms_norm(x.float(), x.shape[-1:], eps=EPSILON) * scale.float()


def opening(d: Tensor, copysign: bool) -> Tensor:
    root = d.abs().clamp_min(LEAST_D).sqrt()
    return torch.sigmoid(root.copysign(d) if copysign else d.sign() * root)


def gate(options: dict[str, str]) -> Function:
    residual = "residual" in options

    def call(key: Tensor, query: Tensor, value: Tensor, *scales: Tensor) -> tuple[Tensor, ...]:
        products = norm(key, scales[0]) * norm(query, scales[1])
        d = products.sum(-1, keepdim=True) / key.shape[-1] ** 0.5
        gated = opening(d, residual) * value.unsqueeze(2)
        outputs = [query + gated if residual else gated, *(norm(gated, it) for it in scales[2:])]
        return tuple(output.to(key.dtype) for output in outputs)

    return call


def gate_backward(options: dict[str, str]) -> Function:
    """In closed form, which spares it the tensors that autograd would save and read back."""
    residual = "residual" in options

    def call(*inputs: Tensor) -> tuple[Tensor, ...]:
        key, query, value, key_scale, query_scale, d_output = (it.float() for it in inputs)
        width, scales = key.shape[-1], key_scale * query_scale
        key_power, query_power = (x.square().mean(-1, keepdim=True) + EPSILON for x in (key, query))
        cross = (key * query * scales).sum(-1, keepdim=True)
        factor = (key_power * query_power * width).rsqrt()
        d = cross * factor
        opened = opening(d, residual)
        slope = opened * (1 - opened) * factor / (2 * d.abs().sqrt())
        d_gate = (d_output * value.unsqueeze(2)).sum(-1, keepdim=True)
        d_cross = torch.where(d.abs() < LEAST_D, 0.0, d_gate * slope)
        d_query = d_cross * (key * scales - query * (cross / query_power / width))
        d_scales = (d_cross * key * query).sum((0, 1))
        gradients = [
            d_cross * (query * scales - key * (cross / key_power / width)),
            d_query + d_output if residual else d_query,
            (opened * d_output).sum(2),
            d_scales * query_scale,
            d_scales * key_scale,
        ]
        return tuple(gradient.to(inputs[0].dtype) for gradient in gradients)

    return call


def causal_conv(options: dict[str, str]) -> Function:
    """A sum of shifted slices. The compiler would hand `conv1d` to cuDNN, and fuse nothing."""
    dilation, silu = int(options.get("dilation", 1)), options.get("activation") == "silu"

    def call(x: Tensor, weight: Tensor, past: Tensor) -> tuple[Tensor, Tensor]:
        tokens, taps = x.shape[1], weight[:, 0].t().contiguous().float()
        signal = torch.cat([past, x], 1)
        total = taps[0] * signal[:, :tokens]
        for tap in range(1, len(taps)):
            total = total + taps[tap] * signal.narrow(1, tap * dilation, tokens)
        return (F.silu(total) if silu else total).to(x.dtype), signal[:, tokens:].clone()

    return call
