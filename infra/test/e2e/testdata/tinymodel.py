"""Writes a model of 2 MB that llama-server loads: tinymodel.py OUT.gguf [--reranking]

Its weights are set, not trained, so that the next token depends on the last one. At temperature 0 it
answers "Hello from the 수문 lock." and stops. Under a grammar it closes strings and objects as soon as it may.
Small random attention weights make an embedding depend on the whole input.
"""

import array
import itertools
import random
import struct
import sys

TEMPLATE = r"""
{%- if tools %}{{- '<|im_start|>system\n<tools>' }}
{%- for tool in tools %}{{- '\n' + (tool | tojson) }}{%- endfor %}
{{- '\n</tools><|im_end|>\n' }}{%- endif %}
{%- for m in messages %}{{- '<|im_start|>' + m.role + '\n' }}
{%- if m.content %}{{- m.content }}{%- endif %}
{%- if m.tool_calls %}{%- for call in m.tool_calls %}
{%- if m.content or not loop.first %}{{- '\n' }}{%- endif %}
{{- '<tool_call>\n{"name": "' + call.function.name + '", "arguments": ' + (call.function.arguments | tojson) + '}\n</tool_call>' }}
{%- endfor %}{%- endif %}
{{- '<|im_end|>\n' }}{%- endfor %}
{%- if add_generation_prompt %}{{- '<|im_start|>assistant\n' }}{%- endif %}
""".strip()

NORMAL, UNKNOWN, CONTROL, USER, BYTE = 1, 2, 3, 4, 6


def byte(value):
    return f"<0x{value:02X}>"


# The Korean word goes out byte by byte, so characters are split across tokens.
ANSWER = ["Hello", "▁from", "▁the", "▁", *map(byte, "수문".encode()), "▁lock."]
VOCAB = [
    ("<unk>", UNKNOWN),
    ("<s>", CONTROL),
    ("<|im_end|>", CONTROL),
    ("<|im_start|>", CONTROL),
    ("<tool_call>", USER),
    ("</tool_call>", USER),
]
VOCAB += [(byte(b), BYTE) for b in range(256)]
VOCAB += [(t, NORMAL) for t in ANSWER if not t.startswith("<")]
ID = {t: i for i, (t, _) in enumerate(VOCAB)}
V, D, HEADS, FF = len(VOCAB), 288, 9, 32  # D >= V: each token has its own dimension
assert D >= V


def next_token_table():
    """logit[next][last]"""
    logit = [[0.0] * D for _ in range(V)]
    liked = ["<|im_end|>", *map(byte, b'"}],1:{'), "</tool_call>"]
    for place, token in enumerate(liked):
        logit[ID[token]] = [20.0 - place] * D
    chain = [byte(10), *ANSWER, "<|im_end|>"]
    for last, token in itertools.pairwise(chain):
        logit[ID[token]][ID[last]] = 40.0
    # tool_choice "required" still allows text first: after the answer, prefer a call to more text.
    logit[ID["<tool_call>"]][ID[ANSWER[-1]]] = 30.0
    logit[ID[byte(10)]][ID["<tool_call>"]] = 40.0
    return [x / D**0.5 for row in logit for x in row]


def model(ranks):
    rng = random.Random(1)

    def rand(count, scale):
        return [rng.uniform(-scale, scale) for _ in range(count)]

    small = 0.002
    one_hot = [float(i == j) for i in range(V) for j in range(D)]
    tensors = {  # dimensions are listed innermost first
        "token_embd.weight": ((D, V), one_hot),
        "output_norm.weight": ((D,), [1.0] * D),
        "output.weight": ((D, V), next_token_table()),
        "blk.0.attn_norm.weight": ((D,), [1.0] * D),
        "blk.0.attn_q.weight": ((D, D), rand(D * D, 0.05)),
        "blk.0.attn_k.weight": ((D, D), rand(D * D, 0.05)),
        "blk.0.attn_v.weight": ((D, D), rand(D * D, 0.05)),
        "blk.0.attn_output.weight": ((D, D), rand(D * D, small)),
        "blk.0.ffn_norm.weight": ((D,), [1.0] * D),
        "blk.0.ffn_gate.weight": ((D, FF), rand(D * FF, 0.05)),
        "blk.0.ffn_up.weight": ((D, FF), rand(D * FF, 0.05)),
        "blk.0.ffn_down.weight": ((FF, D), rand(D * FF, small)),
    }
    # Of these two, only the second has a classifier's head.
    arch = "qwen3" if ranks else "llama"
    fields = {
        "general.architecture": arch,
        f"{arch}.context_length": 8192,
        f"{arch}.embedding_length": D,
        f"{arch}.block_count": 1,
        f"{arch}.feed_forward_length": FF,
        f"{arch}.attention.head_count": HEADS,
        f"{arch}.attention.layer_norm_rms_epsilon": 1e-6,
        "tokenizer.ggml.model": "llama",
        "tokenizer.ggml.tokens": [t for t, _ in VOCAB],
        "tokenizer.ggml.token_type": [kind for _, kind in VOCAB],
        "tokenizer.ggml.add_space_prefix": False,
        "tokenizer.chat_template": TEMPLATE,
    }
    if ranks:
        fields["qwen3.classifier.output_labels"] = ["yes", "no"]
        tensors["cls.output.weight"] = ((D, 2), rand(D * 2, 0.5))
        for norm in ("q", "k"):
            tensors[f"blk.0.attn_{norm}_norm.weight"] = ((D // HEADS,), [1.0] * (D // HEADS))
    return fields, tensors


def string(s):
    return struct.pack("<Q", len(s.encode())) + s.encode()


def value(v):
    if isinstance(v, list):
        if isinstance(v[0], str):
            return struct.pack("<IIQ", 9, 8, len(v)) + b"".join(map(string, v))
        return struct.pack(f"<IIQ{len(v)}i", 9, 5, len(v), *v)
    if isinstance(v, str):
        return struct.pack("<I", 8) + string(v)
    kind, layout = {bool: (7, "?"), int: (4, "I"), float: (6, "f")}[type(v)]
    return struct.pack("<I" + layout, kind, v)


def pad(data):
    return data + bytes(-len(data) % 32)


def write(path, fields, tensors):
    head = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(fields))
    head += b"".join(string(k) + value(v) for k, v in fields.items())
    data = b""
    for name, (dims, numbers) in tensors.items():
        head += string(name) + struct.pack(f"<I{len(dims)}QIQ", len(dims), *dims, 0, len(data))  # type 0: float32
        data += pad(array.array("f", numbers).tobytes())
    with open(path, "wb") as f:
        f.write(pad(head) + data)


write(sys.argv[1], *model("--reranking" in sys.argv))
