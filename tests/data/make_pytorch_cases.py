"""Writes pytorch.safetensors beside this file: calls of every op, with PyTorch's outputs.

Floats are computed in f64 and narrowed once. PyTorch has few ops on u32, which is computed in i64
and wrapped. Where Lanefold's rule is not PyTorch's, a comment that starts with "Differs" says so.

Quantised blocks are expanded by the gguf package, for MXFP4 by transformers and MXFP8 by PyTorch.

Needs torch, numpy, safetensors, gguf and transformers.
"""

import math
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import gguf
import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import Tensor
from transformers import TopKLogitsWarper, TopPLogitsWarper
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

FLOATS = {torch.float32: "f32", torch.float16: "f16", torch.bfloat16: "bf16"}
INTEGERS = {torch.int32: "i32", torch.uint32: "u32", torch.int64: "i64", torch.uint8: "u8"}
NUMBERS = FLOATS | INTEGERS
BITS = INTEGERS | {torch.bool: "bool"}
ALL = FLOATS | BITS

FLOAT_EDGES = [0.0, 1e-30, 1e-4, 0.5, 1.0, 1.00075, 2.5, 3.0, 13.24, 7e4, 1e30, math.inf]
INTEGER_EDGES = [1, 2, 7, 8, 32, 64, 259, 2**24 + 3, 2**31, 2**32 + 1, 2**63 - 1]

# Where a block of each GGUF format has its f16 scales.
SCALE_OFFSETS = {"q8_0": [0], "q4_0": [0], "q5_0": [0], "q4_k": [0, 2], "q6_k": [208]}

listing = []
stored = {}


def store(tensor):
    """The name of a tensor in the file, which holds each distinct one once."""
    tensor = tensor.clone(memory_format=torch.contiguous_format)
    key = (tensor.dtype, tensor.shape, bytes(tensor.untyped_storage()))
    return stored.setdefault(key, (str(len(stored)), tensor))[0]


def widen(x):
    if x.dtype in FLOATS:
        return x.double()
    return x.long() if x.dtype == torch.uint32 else x


def narrow(x, dtype):
    return x.float().to(dtype) if dtype in FLOATS else x.to(dtype)


def case(op, dtype, inputs, compute, outputs=None, /, **attrs):
    """Records a call. `outputs` gives each output's dtype, if there is not just one of `dtype`."""
    outputs = outputs or {"output": dtype}
    results = compute(*map(widen, inputs.values()))
    results = results if len(outputs) > 1 else [results]
    operands = dict(inputs)
    for (name, to), result in zip(outputs.items(), results, strict=True):
        operands[name] = narrow(result, to)
    attrs = " ".join(f"{name}={str(value).replace(' ', '')}" for name, value in attrs.items())
    operands = " ".join(f"{name}={store(tensor)}" for name, tensor in operands.items())
    listing.append(f"{op} {ALL[dtype]} | {attrs} | {operands}")


def edges(dtype):
    if dtype == torch.bool:
        return torch.tensor([False, True])
    if dtype in FLOATS:
        return torch.tensor([math.nan, *FLOAT_EDGES, *(-x for x in FLOAT_EDGES)]).to(dtype)
    return torch.tensor([0, -(2**63), *INTEGER_EDGES, *(-x for x in INTEGER_EDGES)]).to(dtype)


def random(dtype, *shape):
    if dtype in FLOATS:
        return torch.randn(shape).to(dtype)
    return torch.randint(*((0, 2) if dtype == torch.bool else (-300, 300)), shape).to(dtype)


def spiked(dtype, *shape):
    """Full of ties, with a NaN, an infinity or an extreme integer here and there."""
    spikes = widen(edges(dtype))
    if dtype in FLOATS:
        spikes = torch.tensor([math.nan, math.inf, -math.inf, -0.0])
    spikes = spikes[torch.randint(len(spikes), shape)]
    return torch.where(torch.rand(shape) < 0.1, spikes, torch.randint(-2, 3, shape)).to(dtype)


def cast(x, to):
    if not x.is_floating_point() or to not in INTEGERS:
        return x
    # Differs: a float out of range saturates and NaN gives 0, where PyTorch leaves them undefined.
    least, most = torch.iinfo(to).min, torch.iinfo(to).max
    inside = x.nan_to_num(0.0).clamp(least, 2**62).long()
    return torch.where(x >= most, most, inside)


def divide(a, b):
    if a.is_floating_point():
        return a / b
    # Differs: integers truncate. Dividing by 0 gives 0 and MIN / -1 wraps, where PyTorch fails.
    minus_one = b.long() == -1
    quotient = torch.div(a, b.masked_fill((b == 0) | minus_one, 1), rounding_mode="trunc")
    return torch.where(minus_one, -a, quotient).masked_fill(b == 0, 0)


def remainder(a, b):
    if a.is_floating_point():
        return a % b
    # Differs: the remainder of an integer by 0 is that integer, where PyTorch fails.
    return torch.where(b == 0, a, a % b.masked_fill((b == 0) | (b.long() == -1), 1))


def gelu_tanh(x):
    return F.gelu(x, approximate="tanh")


def maps(dtype):
    x = torch.cat([widen(edges(dtype)), widen(random(dtype, 39))]).to(dtype)
    one, flag = {"input": x}, {"output": torch.bool}
    two = {"input": edges(dtype)[:, None], "other": edges(dtype)}

    case("copy", dtype, one, torch.clone)
    for to, name in ALL.items():
        case("cast", dtype, one, lambda x, to=to: cast(x, to), {"output": to}, dtype=name)
    case("relu", dtype, one, lambda x: x if dtype == torch.bool else x.relu())
    case("clamp", dtype, one, lambda x: x.clamp(0, 1), min=0, max=1)
    case("where", dtype, {"condition": random(torch.bool, len(two["other"]))} | two, torch.where)
    for op in ["minimum", "maximum"]:
        case(op, dtype, two, getattr(torch, op))
    for op in ["eq", "ne", "lt", "le", "gt", "ge"]:
        case(op, dtype, two, getattr(torch, op), flag)

    if dtype in NUMBERS:
        for op in ["neg", "abs", "sign"]:
            case(op, dtype, one, getattr(torch, op))
        case("sqr", dtype, one, lambda x: x * x)
        case("affine", dtype, one, lambda x: x * 3 + 5, scale=3, shift=5)
        for op in ["add", "sub", "mul", "pow"]:
            case(op, dtype, two, getattr(torch, op))
        case("div", dtype, two, divide)
        case("rem", dtype, two, remainder)
    if dtype in BITS:
        case("not", dtype, one, torch.bitwise_not)
        for op in ["and", "or", "xor"]:
            case(op, dtype, two, getattr(torch, f"bitwise_{op}"))
    if dtype in INTEGERS:
        case("shl", dtype, two, torch.bitwise_left_shift)
        case("shr", dtype, two, torch.bitwise_right_shift)
    if dtype in FLOATS:
        functions = "sqrt rsqrt exp expm1 log log1p sin cos tanh erf erfc ceil floor round sigmoid"
        for op in functions.split():
            case(op, dtype, one, getattr(torch, op))
        case("recip", dtype, one, torch.reciprocal)
        case("isnan", dtype, one, torch.isnan, flag)
        case("isinf", dtype, one, torch.isinf, flag)
        case("elu", dtype, one, lambda x: F.elu(x, 1.5), alpha=1.5)
        case("clamp", dtype, one, lambda x: x.clamp(2, -1), min=2, max=-1)
        activation(dtype, x, "silu", "swiglu", F.silu)
        activation(dtype, x, "gelu", "geglu", F.gelu)
        activation(dtype, x, "gelu_tanh", "geglu_tanh", gelu_tanh)


def activation(dtype, x, op, gated, function):
    case(op, dtype, {"input": x}, function)
    halves = {"gate": random(dtype, 3, 5), "value": random(dtype, 3, 5)}
    biases = {"gate_bias": random(dtype, 5), "value_bias": random(dtype, 5)}
    case(gated, dtype, halves, lambda gate, value: function(gate) * value)
    case(gated, dtype, halves | biases, lambda g, v, a, b: function(g + a) * (v + b))


def threefry(seed, count, second=0):
    """Threefry-2x32-20 of the counters (0, second), (1, second) and so on."""
    keys = [seed % 2**32, seed >> 32]
    keys.append(keys[0] ^ keys[1] ^ 0x1BD11BDA)
    a, b = (torch.arange(count) + keys[0]) % 2**32, torch.full([count], (keys[1] + second) % 2**32)
    for step in range(20):
        turn = [13, 15, 26, 6, 17, 29, 16, 24][step % 8]
        a = (a + b) % 2**32
        b = ((b << turn) % 2**32 | b >> (32 - turn)) ^ a
        if step % 4 == 3:
            injection = step // 4 + 1
            a = (a + keys[injection % 3]) % 2**32
            b = (b + keys[(injection + 1) % 3] + injection) % 2**32
    return a, b


def sources(dtype):
    def source(op, values, **attrs):
        case(op, dtype, {}, lambda: values, dtype=ALL[dtype], **attrs)

    source("fill", torch.full([2, 3], 1), shape=[2, 3], value=1)
    source("arange", torch.arange(2), end=2)
    if dtype in NUMBERS:
        source("arange", torch.arange(200, 3, -7), start=200, end=3, step=-7)
    if dtype in FLOATS:
        source("fill", torch.full([3], -math.inf), shape=[3], value=-math.inf)
        source("arange", torch.arange(-2.5, 1.05, 0.1), start=-2.5, end=1.05, step=0.1)
        # Differs: PyTorch has another generator, so this is the documented one.
        seed, bits = 0xFEDCBA9876543210, 1 - int(math.log2(torch.finfo(dtype).eps))
        first, second = threefry(seed, 60)
        uniform = (first >> (32 - bits)).double() / 2**bits
        u, v = ((word >> 8).double() / 2**24 for word in (first, second))
        normal = (-2 * torch.log1p(-u)).sqrt() * torch.cos(math.tau * v)
        source("uniform", uniform.view(4, 15), shape=[4, 15], seed=seed)
        source("normal", normal.view(4, 15), shape=[4, 15], seed=seed)


def reduce(dtype, x, axes, keepdim):
    total = dtype if dtype in FLOATS else torch.int64
    reduced = sorted(axis % x.dim() for axis in axes)
    kept = [axis for axis in range(x.dim()) if axis not in reduced]
    shape = [n if at in kept else 1 for at, n in enumerate(x.shape) if keepdim or at in kept]

    def reduction(op, function, to):
        def compute(x):
            # Differs: argmin, argmax and prod take several axes, which count as one, row-major.
            lines = x.permute(kept + reduced).flatten(len(kept))
            return function(lines.byte() if dtype == torch.bool else lines, -1).view(shape)

        case(op, dtype, {"input": x}, compute, {"output": to}, axes=axes, keepdim=keepdim)

    reduction("sum", torch.sum, total)
    reduction("prod", torch.prod, total)
    if dtype in FLOATS:
        reduction("mean", torch.mean, dtype)
    if x.numel():
        reduction("min", torch.amin, dtype)
        reduction("max", torch.amax, dtype)
        reduction("argmin", torch.argmin, torch.int64)
        reduction("argmax", torch.argmax, torch.int64)


def reductions(dtype):
    x = spiked(dtype, 3, 4, 5)
    reduce(dtype, x, [-1], keepdim=False)
    reduce(dtype, random(dtype, 3, 4, 5), [2, 0], keepdim=True)
    reduce(dtype, random(dtype, 2, 0), [1], keepdim=False)
    total = {"output": dtype if dtype in FLOATS else torch.int64}
    case("sum", dtype, {"input": random(dtype, 3, 5)}, torch.sum, total)
    case("cumsum", dtype, {"input": x}, lambda x: x.cumsum(0), total, axis=0)
    case("cumsum", dtype, {"input": x}, lambda x: x.cumsum(-1), total)


def indexing(dtype):
    def picks(*shape):
        return {"index": torch.randint(4, shape)}

    x, source = {"input": spiked(dtype, 3, 4, 2)}, {"source": random(dtype, 3, 7, 2)}
    case("index_select", dtype, x | picks(2, 3), lambda x, index: x[:, index], axis=1)
    case("gather", dtype, x | picks(2, 7, 2), lambda x, index: x.gather(1, index), axis=-2)
    # Differs: of several for one place the last wins, which PyTorch does but does not promise.
    each = x | picks(3, 7, 2) | source
    case("scatter", dtype, each, lambda x, *rest: x.scatter(1, *rest), axis=1)
    case("scatter_add", dtype, each, lambda x, *rest: x.scatter_add(1, *rest), axis=1)
    case("index_add", dtype, x | picks(7) | source, lambda x, *rest: x.index_add(1, *rest), axis=1)


def joins(dtype):
    parts = {f"x{number}": spiked(dtype, 2, n, 3) for number, n in enumerate([2, 0, 3])}
    case("concat", dtype, parts, lambda *parts: torch.cat(parts, 1), axis=-2)
    # Differs: widths are listed from the first axis, where PyTorch lists them from the last.
    widths, x = {"before": [1, 2], "after": [0, 3]}, {"input": spiked(dtype, 2, 3)}
    case("pad", dtype, x, lambda x: F.pad(x, (2, 3, 1, 0), value=1), value=1, **widths)


def sorts(dtype, axis, descending):
    def sort(x):
        return x.sort(dim=axis, descending=descending, stable=True)

    def top(x):
        # Differs: ties go to the lowest index, where PyTorch's topk may take any.
        values = (x.byte() if dtype == torch.bool else x).topk(3, axis, descending).values
        return values, sort(x).indices.narrow(axis, 0, 3)

    x, indices = {"input": spiked(dtype, 5, 12)}, {"indices": torch.int64}
    case("argsort", dtype, x, lambda x: sort(x).indices, indices, axis=axis, descending=descending)
    case("topk", dtype, x, top, {"values": dtype} | indices, k=3, axis=axis, largest=descending)


def norm(dtype, op, function):
    def fused(x, residual, weight, bias):
        return function(x + residual, 0.5) * weight + bias, x + residual

    x = torch.cat([spiked(dtype, 6, 9), random(dtype, 2, 9), random(dtype, 1, 9) * 1e-3])
    x[0] = 0
    case(op, dtype, {"input": x}, lambda x: function(x, 1e-12 if op == "l2_norm" else 1e-5))
    extras = {
        "residual": random(dtype, 9, 9) / 8,
        "weight": torch.randn(9),
        "bias": random(dtype, 9),
    }
    case(op, dtype, {"input": x} | extras, fused, {"output": dtype, "sum": dtype}, epsilon=0.5)


def norms(dtype):
    norm(dtype, "rms_norm", lambda x, epsilon: F.rms_norm(x, [9], eps=epsilon))
    norm(dtype, "layer_norm", lambda x, epsilon: F.layer_norm(x, [9], eps=epsilon))
    norm(dtype, "l2_norm", lambda x, epsilon: F.normalize(x, dim=-1, eps=epsilon))


def softmaxes(dtype, op):
    def keeping(x, keep):
        return function(x.masked_fill(~keep, -math.inf), -1)

    function, x = getattr(torch, op), {"input": random(dtype, 2, 4, 7)}
    case(op, dtype, {"input": spiked(dtype, 12, 5)}, lambda x: function(x, -1))
    added = x | {"mask": random(dtype, 4, 1)}
    case(op, dtype, added, lambda x, mask: function(x / 4 + mask, 1), axis=1, scale=0.25)
    case(op, dtype, {"input": spiked(dtype, 2, 9, 3), "mask": random(torch.bool, 9, 3)}, keeping)
    # Differs: the last query lines up with the last key, where PyTorch lines up the first.
    every = torch.ones(4, 7, dtype=torch.bool)
    case(op, dtype, x, lambda x: keeping(x, every.tril(3)), causal=True)
    case(op, dtype, x, lambda x: keeping(x, every.tril(4).triu(2)), window=1)
    case(op, dtype, x, lambda x: keeping(x, every.tril(3).triu(1)), causal=True, window=2)
    tall = {"input": random(dtype, 7, 4)}
    case(op, dtype, tall, lambda x: keeping(x, every.T.tril(-3)), causal=True)


def ropes(dtype):
    def interleaved(x, cos, sin, positions):
        pairs = torch.view_as_complex(x[..., :6].unflatten(-1, (3, 2)))
        turned = pairs * torch.complex(cos, sin)[positions][:, :, None]
        return torch.cat([torch.view_as_real(turned).flatten(-2), x[..., 6:]], -1)

    def half_split(x, cos, sin):
        a, b, rest = x.split([3, 3, 2], -1)
        turned = torch.complex(a, b) * torch.complex(cos, sin)[:3, None]
        return torch.cat([turned.real, turned.imag, rest], -1)

    angles = torch.arange(9.0)[:, None] * 100 ** -(torch.arange(3) / 3)
    inputs = {"input": random(dtype, 2, 3, 2, 8), "cos": angles.cos(), "sin": angles.sin()}
    case("rope", dtype, inputs, half_split)
    positions = {"positions": torch.randint(9, (2, 3))}
    case("rope", dtype, inputs | positions, interleaved, interleaved=True)


def rope_appends(dtype):
    def append(x, cos, sin, lengths, keys, values):
        slots = lengths[:, None] - 3 + torch.arange(3)
        pairs = torch.complex(*x[:, :, :6].chunk(2, -1)) * torch.complex(cos, sin)[slots, None]
        query, key = torch.cat([pairs.real, pairs.imag], -1).split([4, 2], 2)
        places = (torch.arange(2)[:, None], slots)
        return query, keys.index_put(places, key), values.index_put(places, x[:, :, 6:])

    angles = torch.arange(5.0)[:, None] * 100 ** -(torch.arange(2) / 2)
    inputs = {"input": random(dtype, 2, 3, 8, 4), "cos": angles.cos(), "sin": angles.sin()}
    inputs["lengths"] = torch.tensor([3, 5])
    inputs |= {name: random(dtype, 2, 5, 2, 4) for name in ["keys", "values"]}
    outputs = dict.fromkeys(["query", "new_keys", "new_values"], dtype)
    case("rope_append", dtype, inputs, append, outputs)


def sequences(dtype):
    def masked_mean(x, mask):
        keep = mask[..., None] != 0
        return torch.where(keep, x, 0).sum(1) / keep.sum(1).clamp(min=1)

    def unpack(x, offsets):
        return torch.stack([F.pad(s, (0, 0, 0, 3 - len(s))) for s in x.tensor_split(offsets[1:-1])])

    x, offsets = {"input": spiked(dtype, 4, 3, 2)}, {"offsets": torch.tensor([0, 2, 2, 5, 6])}
    keep = torch.arange(3) < offsets["offsets"].diff()[:, None]
    case("pool_first", dtype, x, lambda x: x[:, 0])
    case("pack", dtype, x | offsets, lambda x, _: x[keep], total=6)
    case("unpack", dtype, {"input": spiked(dtype, 6, 2)} | offsets, unpack, tokens=3)
    if dtype in FLOATS:
        case("pool_mean", dtype, x, lambda x: x.mean(1))
        case("pool_mean", dtype, x | {"mask": keep * 5}, masked_mean)


def gated(
    key: Tensor,
    query: Tensor,
    value: Tensor,
    key_scale: Tensor,
    query_scale: Tensor,
    copysign: bool = False,
) -> Tensor:
    width = key.shape[-1]
    key, query = (F.rms_norm(x, [width], eps=1e-5) for x in (key, query))
    d = (key * key_scale * query * query_scale).sum(-1, keepdim=True) / math.sqrt(width)
    sign = torch.where(d < 0, -1.0, 1.0) if copysign else d.sign()
    return torch.sigmoid(sign * d.abs().clamp(min=1e-6).sqrt()) * value[:, :, None]


def gate_inputs(dtype: torch.dtype, *shape: int) -> dict[str, Tensor]:
    shapes = {"key": shape, "query": shape, "value": (*shape[:2], shape[3])}
    shapes |= {"key_norm_scale": shape[2:], "query_norm_scale": shape[2:]}
    return {name: random(dtype, *shapes[name]) for name in shapes}


def gates(dtype):
    case("engram_gate", dtype, gate_inputs(dtype, 1, 3, 2, 8), gated)


def gate_forms(dtype: torch.dtype) -> None:
    def masked(inputs: Sequence[Tensor], mask: Tensor) -> Tensor:
        return gated(*inputs, copysign=True) * mask[..., None, None]

    def every_option(*inputs: Tensor) -> list[Tensor]:
        product = masked(inputs[:5], inputs[6])
        return [inputs[1] + product, F.rms_norm(product, [24], eps=1e-5) * inputs[5]]

    def autograd(*inputs: Tensor) -> Sequence[Tensor]:
        leaves = [it.clone().requires_grad_() for it in inputs[:5]]
        output = leaves[1] + masked(leaves, inputs[6]) if inputs[6:] else gated(*leaves)
        return torch.autograd.grad(output, leaves, inputs[5])

    inputs, mask = gate_inputs(dtype, 2, 3, 2, 24), {"mask": torch.arange(6).view(2, 3) != 4}
    inputs["key"][0, 1, 0] = 0
    v41, outputs = {"residual": True, "zero": "copysign"}, ["output", "gated_value_normed"]
    normed = inputs | {"conv_norm_scale": random(dtype, 2, 24)} | mask
    case("engram_gate", dtype, normed, every_option, dict.fromkeys(outputs, dtype), **v41)
    gradients = {f"d_{name}": dtype for name in inputs}
    inputs["d_output"] = random(dtype, 2, 3, 2, 24)
    case("engram_gate_backward", dtype, inputs, autograd, gradients)
    case("engram_gate_backward", dtype, inputs | mask, autograd, gradients, **v41)


def convolutions(dtype: torch.dtype) -> None:
    def conv(x: Tensor, weight: Tensor, bias: Tensor, past: Tensor) -> list[Tensor]:
        signal = torch.cat([past, x], 1)
        sums = F.conv1d(signal.mT, weight, bias, dilation=2, groups=4).mT
        return [F.silu(sums), signal[:, -4:]]

    def plain(x: Tensor, weight: Tensor) -> list[Tensor]:
        return [F.conv1d(x.mT, weight, padding=2, groups=4).mT[:, :-2], x[:, -2:]]

    outputs = {"output": dtype, "present_state": dtype}
    inputs = {"input": random(dtype, 2, 3, 4), "weight": random(dtype, 4, 1, 3)}
    case("causal_conv", dtype, inputs, plain, outputs)
    inputs |= {"bias": random(dtype, 4), "past_state": random(dtype, 2, 4, 4)}
    case("causal_conv", dtype, inputs, conv, outputs, dilation=2, activation="silu")


def channels_last(compute: Any) -> Any:
    def turned(*operands: Tensor) -> Tensor:
        return compute(*(x.movedim(-1, 1) if x.dim() > 1 else x for x in operands)).movedim(1, -1)

    return turned


def images(dtype: torch.dtype) -> None:
    def call(op: str, inputs: dict[str, Tensor], compute: Any, **attrs: Any) -> None:
        case(op, dtype, inputs, channels_last(compute), **attrs)

    def uneven(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return F.conv2d(F.pad(x, [0, 2, 1, 0]), weight, bias, (2, 1), 0, (1, 2), 2).relu()

    def transposed(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        by_input = weight.unflatten(0, (2, 3)).transpose(1, 2).flatten(0, 1)
        return F.conv_transpose2d(x, by_input, bias, (2, 3), (1, 0), (1, 2), 2, (1, 2))

    image, line = {"input": random(dtype, 2, 5, 6, 4)}, {"input": random(dtype, 1, 9, 2)}
    filters = {"weight": random(dtype, 6, 3, 2, 2), "bias": random(dtype, 6)}
    common = {"groups": 2, "dilation": [1, 2], "padding": [1, 0]}
    after = {"stride": [2, 1], "padding_after": [0, 2], "activation": "relu"}
    call("conv", image | filters, uneven, **common, **after)
    spread = {"stride": [2, 3], "output_padding": [1, 2]}
    call("conv_transpose", image | filters, transposed, **common, **spread)
    taps = {"weight": random(dtype, 3, 4, 2)}
    call("conv", line | taps, lambda x, w: F.conv1d(x, w, None, 2, 1), stride=2, padding=1)

    window = {"size": 3, "stride": 2, "padding": 1, "ceil": True}
    call("max_pool", image, lambda x: F.max_pool2d(x, 3, 2, 1, ceil_mode=True), **window)
    spikes = {"input": spiked(dtype, 1, 9, 2)}
    call("max_pool", spikes, lambda x: F.max_pool1d(x, 2, 1, 0, 3), size=2, dilation=3)
    for flag in (False, True):
        average = partial(F.avg_pool2d, kernel_size=3, stride=2, padding=1, ceil_mode=True)
        average = partial(average, count_include_pad=flag)
        call("avg_pool", image, average, **window, count_padding=flag)
        blend = partial(F.interpolate, size=(3, 11), mode="bilinear", align_corners=flag)
        call("resize_bilinear", image, blend, size=[3, 11], align_corners=flag)


def nearest(dtype: torch.dtype) -> None:
    def resize(x: Tensor) -> Tensor:
        return F.interpolate(x.double(), (7, 3)).to(x.dtype)

    inputs = {"input": random(dtype, 1, 3, 5, 2)}
    case("resize_nearest", dtype, inputs, channels_last(resize), size=[7, 3])


def hashes(dtype: torch.dtype) -> None:
    def hashed(ids: Tensor, multipliers: Tensor, sizes: Tensor, *rest: Tensor) -> list[Tensor]:
        past, offsets, eos, segments = rest or (torch.full_like(ids[:, :2], 7), 0, 7, ids * 0)
        text, mixes = torch.cat([past, ids], 1), [ids * multipliers[0]]
        spans = torch.cat([segments[:, :1].expand(-1, 2), segments], 1)
        ended = torch.zeros_like(ids, dtype=torch.bool)
        for back in (1, 2):
            earlier, span = (it[:, 2 - back : -back] for it in (text, spans))
            ended |= (span != segments) | ((earlier == eos) & bool(rest))
            mixes.append(mixes[-1] ^ torch.where(ended, eos, earlier) * multipliers[back])
        heads = torch.stack(mixes[1:], -1).repeat_interleave(2, -1)
        return [heads % sizes + offsets, text[:, -2:]]

    most, attrs = torch.iinfo(dtype).max, {"max_ngram_size": 3, "n_head_per_ngram": 2, "pad_id": 7}
    inputs = {
        "input_ids": torch.randint(9, (2, 16), dtype=dtype),
        "multipliers": torch.randint(most // 2, most, (3,), dtype=dtype),
        "vocab_sizes": torch.tensor([101, 16_000_057, most // 3, 1], dtype=dtype),
    }
    outputs = {"hash_ids": dtype, "present_ids": dtype}
    case("ngram_hash", dtype, inputs, hashed, outputs, **attrs)
    inputs |= {
        "past_ids": torch.tensor([[5, 2], [2, 4]], dtype=dtype),
        "head_offsets": torch.arange(4, dtype=dtype) * 1000,
        "eos_token_id": torch.tensor(2, dtype=dtype),
        "segment_ids": (torch.rand(2, 16) < 0.3).cumsum(1).int() % 2,
    }
    case("ngram_hash", dtype, inputs, hashed, outputs, reset_on_eos=True, **attrs)


def matmuls(dtype: torch.dtype) -> None:
    def product(inputs: dict[str, Tensor], compute: Any = torch.matmul, **attrs: Any) -> None:
        case("matmul", dtype, inputs, compute, precision="exact", **attrs)

    plain = {"input": random(dtype, 5, 7), "other": random(dtype, 7, 3)}
    product(plain)
    product({"input": random(dtype, 2, 1, 3, 4), "other": random(dtype, 3, 4, 5)})
    product({"input": random(dtype, 2, 0), "other": random(dtype, 0, 3)})
    product({"input": spiked(dtype, 6, 2), "other": spiked(dtype, 2, 6)})
    case("matmul", torch.float32, plain | {"input": torch.randn(5, 7)}, torch.matmul)
    extras = {"bias": torch.randn(3), "residual": random(dtype, 5, 3)}
    functions = {"relu": F.relu, "gelu": F.gelu, "gelu_tanh": gelu_tanh, "silu": F.silu}
    for name, f in functions.items():
        product(plain | extras, lambda x, w, b, r, f=f: f(x @ w + b) + r, activation=name)


def normed_matmuls(dtype: torch.dtype) -> None:
    def product(x: Tensor, other: Tensor, weight: Tensor) -> Tensor:
        return F.rms_norm(x, [7], weight, 0.25) @ other

    shapes = {"input": (2, 7), "other": (7, 3), "norm_weight": (7,)}
    inputs = {name: random(dtype, *shape) for name, shape in shapes.items()}
    case("matmul", dtype, inputs, product, precision="exact", epsilon=0.25)


def blocks(name: str, rows: int, count: int) -> tuple[Tensor, dict[str, Tensor], Tensor]:
    """Random rows of `count` blocks: their bytes, any separate scales, and their values."""
    if name == "mxfp4":
        data = torch.randint(256, (1, rows, count, 16), dtype=torch.uint8)
        scales = torch.randint(120, 132, (1, rows, count), dtype=torch.uint8)
        values = convert_moe_packed_tensors(data, scales, dtype=torch.float32)
        return data[0].flatten(1), {"scales": scales[0]}, values[0].T
    if name == "mxfp8":
        data = torch.randperm(256)[: rows * count * 32].to(torch.uint8).view(rows, count, 32)
        # One row may have the NaNs, and the others then still give finite products.
        data[1:][data[1:] & 0x7F == 0x7F] = 0
        data[0, 0, 0] = 0xFF
        scales = torch.randint(112, 124, (rows, count), dtype=torch.uint8)
        factors = scales.view(torch.float8_e8m0fnu).float()[..., None]
        values = data.view(torch.float8_e4m3fn).float() * factors
        return data.flatten(1), {"scales": scales}, values.flatten(1)
    kind = gguf.GGMLQuantizationType[name.upper()]
    data = torch.randint(256, (rows, count, gguf.GGML_QUANT_SIZES[kind][1]), dtype=torch.uint8)
    for at in SCALE_OFFSETS[name]:
        scales = torch.randn(rows, count, 1) * 2.0 ** -torch.randint(4, 18, (rows, count, 1))
        data[..., at : at + 2] = scales.half().view(torch.uint8)
    data = data.flatten(1)
    return data, {}, torch.from_numpy(gguf.dequantize(data.numpy(), kind))


def quantised(name: str) -> None:
    data, scales, values = blocks(name, 3, 2)
    table, index = {"input": data} | scales, torch.tensor([[2], [0]])
    for dtype, spelt in FLOATS.items():
        case("dequantize", dtype, table, lambda *_: values, format=name, dtype=spelt)
    rows = table | {"index": index}
    case("dequantize", torch.float32, rows, lambda *_: values[index], format=name)
    factors = {"input": torch.randn(2, 1, values.shape[1]), "other": data} | scales
    attrs = {"format": name, "precision": "exact"}
    case("matmul", torch.float32, factors, lambda x, *_: F.linear(x, values.double()), **attrs)


def attend(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None, **options: Any) -> Tensor:
    """Differs: tokens come before heads."""
    q, k, v = (x.transpose(-3, -2) for x in (q, k, v))
    output = F.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True, **options)
    return output.transpose(-3, -2)


def banded(q: Tensor, k: Tensor, v: Tensor, behind: int = 99, ahead: int = 0) -> Tensor:
    """Differs: the last query lines up with the last key, where PyTorch lines up the first."""
    queries, keys = q.shape[-3], k.shape[-3]
    every = torch.ones(queries, keys, dtype=torch.bool)
    return attend(q, k, v, every.tril(keys - queries + ahead).triu(keys - queries - behind))


def attentions(dtype: torch.dtype) -> None:
    def attention(inputs: dict[str, Tensor], compute: Any, **attrs: Any) -> None:
        case("attention", dtype, inputs, compute, precision="exact", **attrs)

    def operands(queries: list[int], keys: list[int]) -> dict[str, Tensor]:
        shapes = {"query": [*queries, 6, 4], "key": [*keys, 2, 4], "value": [*keys, 2, 3]}
        return {name: random(dtype, *shape) for name, shape in shapes.items()}

    def with_sink(q: Tensor, k: Tensor, v: Tensor, sink: Tensor) -> Tensor:
        # Differs: PyTorch has no sink, so it is one more key and value of zeros, with a bias.
        k, v = (F.pad(x, (0, 0, 0, 0, 0, 1)) for x in (k, v))
        return attend(q, k, v, F.pad(sink[:, None, None], (k.shape[1] - 1, 0)))

    def cached(q: Tensor, k: Tensor, v: Tensor, lengths: Tensor) -> Tensor:
        return torch.stack([banded(q[b], k[b, :n], v[b, :n]) for b, n in enumerate(lengths)])

    def ragged(q: Tensor, k: Tensor, v: Tensor, *offsets: Tensor) -> Tensor:
        spans = zip(pairwise(offsets[0]), pairwise(offsets[-1]), strict=True)
        return torch.cat([banded(q[a:b], k[c:d], v[c:d]) for (a, b), (c, d) in spans if a < b])

    x = operands([2, 3], [2, 5])
    attention(x, attend)
    attention(x, lambda *x: attend(*x, scale=0.25), scale=0.25)
    attention(operands([1, 4], [1, 4]), lambda *x: attend(*x, is_causal=True), causal=True)
    attention(x, banded, causal=True)
    attention(operands([1, 5], [1, 3]), banded, causal=True)
    attention(x, lambda *x: banded(*x, 1, 1), window=1)
    attention(x, lambda *x: banded(*x, 2), causal=True, window=2)
    keep = random(torch.bool, 2, 6, 3, 5)
    keep[0, 1, 2] = False
    attention(x | {"mask": keep}, attend)
    for hidden in [-math.inf, torch.finfo(torch.float32).min]:
        attention(x | {"mask": torch.randn(6, 3, 5).masked_fill(~keep[0], hidden)}, attend)
    attention(x | {"sink": torch.randn(6)}, with_sink)

    stale = {name: x[name].clone() for name in ["key", "value"]}
    for cache in stale.values():
        cache[0, 4:] = cache[1, 2:] = math.nan
    attention(x | stale | {"lengths": torch.tensor([4, 2])}, cached, causal=True)
    offsets = {"offsets": torch.tensor([0, 2, 2, 5])}
    attention(operands([5], [5]) | offsets, ragged, causal=True)
    offsets["key_offsets"] = torch.tensor([0, 4, 5, 7])
    attention(operands([5], [7]) | offsets, ragged, causal=True)


def samples(dtype: torch.dtype) -> None:
    def sample(temperature: float, top_k: int, top_p: float) -> None:
        def compute(logits: Any, counter: Any) -> Tensor:
            if temperature == 0:
                return logits.argmax(-1)
            logits = TopKLogitsWarper(top_k or 9)(counter, logits / temperature)
            logits = TopPLogitsWarper(top_p)(counter, logits)
            # Differs: PyTorch has another generator, so this is the documented one.
            words = threefry(5, logits.numel(), int(counter))[0].view(logits.shape)
            return (logits - (-torch.log1p(-(words.double() + 0.5) / 2**32)).log()).argmax(-1)

        attrs = {"temperature": temperature, "top_k": top_k, "top_p": top_p, "seed": 5}
        case("sample", dtype, inputs, compute, {"output": torch.int64}, **attrs)

    # Differs: ties go to the lowest token, where transformers keeps all or any. These have none.
    logits = (torch.rand(40, 9).argsort() / 4 + torch.rand(40, 9) / 8).to(dtype)
    inputs = {"input": logits, "counter": torch.tensor(77)}
    for settings in [(0, 0, 1), (0.7, 0, 1), (2, 3, 1), (1.5, 0, 0.6), (1, 5, 0.7)]:
        sample(*settings)


def accumulations(dtype: torch.dtype) -> None:
    def accumulate(x: Tensor, terms: Tensor, weights: Tensor) -> Tensor:
        return x + torch.einsum("sbth,bts->bth", terms, weights)

    shapes = {"input": (2, 3, 5), "terms": (4, 2, 3, 5), "weights": (2, 3, 4)}
    case("accumulate", dtype, {name: random(dtype, *shapes[name]) for name in shapes}, accumulate)


def experts(dtype: torch.dtype) -> None:
    def linear(x: Tensor, weight: Tensor, index: Tensor, bias: Tensor) -> Tensor:
        return (weight[index] @ x[..., None])[..., 0] + bias[index]

    x, rest = random(dtype, 5, 32), {"index": torch.randint(3, (2, 5)), "bias": random(dtype, 3, 2)}
    dense = {"input": x, "weight": random(dtype, 3, 2, 32)}
    case("expert_matmul", dtype, dense | rest, linear, precision="exact")
    data, scales, values = blocks("mxfp4", 6, 1)
    packed = {"input": x, "weight": data.view(3, 2, 16), "scales": scales["scales"].view(3, 2, 1)}
    weight, attrs = values.double().view(3, 2, 32), {"format": "mxfp4", "precision": "exact"}
    case("expert_matmul", dtype, packed | rest, lambda x, *r: linear(x, weight, *r[2:]), **attrs)


def scans() -> None:
    def scan(table: Tensor, codes: Tensor, radii: Tensor | None = None) -> Tensor:
        radii = (codes // 16).double() + 0.5 if radii is None else radii
        bins = F.one_hot(codes.long().flatten(1) % 16, 16).double()
        return torch.einsum("qpb,vpb,vp->qv", table, bins, radii.flatten(1))

    inputs = {"table": torch.randn(2, 8, 16), "codes": random(torch.uint8, 5, 2, 4)}
    case("polar_scan", torch.float32, inputs, scan)
    case("polar_scan", torch.float32, inputs | {"radii": torch.rand(5, 2, 4)}, scan)


def main():
    torch.manual_seed(1)
    torch.set_num_threads(1)
    for dtype in ALL:
        for family in [maps, sources, reductions, indexing, joins, sequences]:
            family(dtype)
        sorts(dtype, axis=-1, descending=True)
        sorts(dtype, axis=0, descending=False)
    for dtype in FLOATS:
        for family in [norms, ropes, gates]:
            family(dtype)
        softmaxes(dtype, "softmax")
        softmaxes(dtype, "log_softmax")
    for dtype in FLOATS:
        matmuls(dtype)
        attentions(dtype)
    for name in [*SCALE_OFFSETS, "mxfp4"]:
        quantised(name)
    for dtype in FLOATS:
        samples(dtype)
        accumulations(dtype)
        experts(dtype)
    scans()
    for dtype in FLOATS:
        rope_appends(dtype)
    for dtype in FLOATS:
        gate_forms(dtype)
        convolutions(dtype)
    hashes(torch.int32)
    hashes(torch.int64)
    quantised("mxfp8")
    for dtype in FLOATS:
        normed_matmuls(dtype)
        images(dtype)
    for dtype in ALL:
        nearest(dtype)
    path = Path(__file__).with_name("pytorch.safetensors")
    save_file(dict(stored.values()), path, {"cases": "\n".join(listing)})
    print(f"{len(listing)} cases from PyTorch {torch.__version__}, in {path.stat().st_size} bytes")


if __name__ == "__main__":
    main()
