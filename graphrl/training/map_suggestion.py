"""Showing a file's variables beside the networks', with an `init_map` that fits their shapes."""

import itertools
import json
import re
import shlex
from collections.abc import Iterable
from typing import Any

from graphrl.config.init_map import NORMALIZER, is_within
from graphrl.core.errors import printable, shorten
from graphrl.graph.objective import Trainable
from graphrl.training.weight_placement import Shape, Shapes, by_layer, counterpart, fits, is_count, split

MAX_ROWS, MAX_CHAINS, MAX_HIDDEN_LAYERS = 80, 4, 8

_SAC_HEAD, _HALVES = "main/actor/output", ("[mean]", "[log_std]")
_HALF = "|".join(map(re.escape, _HALVES))
_COPIES = re.compile(r"targ|(^|[/_])old|perturb|adaptive", re.IGNORECASE)  # Target networks and other copies.
# Words in names that tell apart layers of one shape. The first two are a policy and a critic.
_ROLES = [
    set(words.split())
    for words in (
        "pi pol policy actor", "v vf val value values critic q qf", "std logstd sigma", "advantage adv action",
        "value state", "normalizer filter obfilter rms",
    )
]  # fmt: skip


def explain(message: str, theirs: Shapes, ours: Shapes, algorithm: Trainable[Any]) -> str:
    """Add both lists of variables to an error's message, and without a map, one that fits."""
    s, parts = algorithm.settings, algorithm.specs.obs
    may_normalize = hasattr(s, "normalize_obs") and any(part.name == "obs" and part.kind == "real" for part in parts)
    if may_normalize:
        ours = with_normalizer(theirs, ours, next(part.shape for part in parts if part.name == "obs"))
    if s.init_map:
        return f"{message}\n{table(theirs, ours)}"
    old = sizes = getattr(s, "hidden_sizes", ())
    if not theirs.keys() & ours.keys():  # Otherwise the message has already named a difference.
        forms = [ours, with_split_head(ours, _SAC_HEAD)] if hasattr(s, "log_std_min") else [ours]
        options = [better_hidden_sizes(theirs, form, old) for form in forms]
        sizes, ours = max(options, key=lambda option: len(suggest(theirs, option[1])))
    resize = "" if sizes == old else f"--set hidden_sizes={','.join(map(str, sizes))} "
    lines = [message + (f" With {resize}the variables are:" if resize else ""), table(theirs, ours)]
    if len(suggest(theirs, ours)) < len(ours):
        lines += ["Some layers found nothing. If they should, set encoder, hidden_sizes and the like as in the file."]
    if map_flag := flag(theirs, ours):
        lines += ["This map fits the shapes. Check it, because only their names tell layers of one shape apart:"]
        lines += [f"  {resize}{map_flag}"]
    return "\n".join(lines)


def suggest(theirs: Shapes, ours: Shapes) -> dict[str, str]:
    """Return, for variables of the networks in the order of their creation, a variable of the file that fits.

    A layer takes the first unused layer of its shapes, and prefers one whose name suggests the same role and is like
    that of the layer before. Variables that share a scope with many others are matched one by one.
    """
    names = sorted((name for name in theirs if not is_count(name, theirs)), key=_natural)
    originals = {theirs[name] for name in names if not _COPIES.search(name)}
    names = [name for name in names if not (_COPIES.search(name) and theirs[name] in originals)]
    log_stds = [name for name in names if re.fullmatch("log_?std", split(name)[1])]  # Baselines' is inside a layer.
    free, sources = by_layer({name: theirs[name] for name in names if name not in log_stds}), dict[str, str]()
    layers = by_layer(ours)
    has_actor_and_critic = {0, 1} <= {role for scope in layers for role in _roles(scope)}
    for scope, layer in layers.items():
        options = {there: pairs for there in free if (pairs := _pair_up(free[there], layer))}
        if has_actor_and_critic:
            options = {there: pairs for there, pairs in options.items() if not _opposed(there, scope)}
        if options:
            before = [name for here, name in sources.items() if is_within(here, split(scope)[0])][-1:]
            best = max(options, key=lambda there: _likeness(there, scope, before))
            sources |= {f"{scope}/{here}": f"{best}/{leaf}".lstrip("/") for here, leaf in options[best].items()}
            del free[best]
    mixed = {scope for scope, layer in free.items() if not _looks_like_a_layer(layer)}
    loose = [name for name in names if split(name)[0] in mixed or name in log_stds]
    for scope, layer in layers.items():
        if not any(f"{scope}/{leaf}" in sources for leaf in layer) and not is_within(scope, split(NORMALIZER)[0]):
            sources |= _take_loose(scope, layer, loose, theirs)
    return {name: sources[name] for name in ours if name in sources}


def _natural(name: str) -> list[object]:
    """Return a sort key that puts dense before dense_2, and that before dense_10."""
    return [(len(part), part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", name.replace("/", " ")))]


def _pair_up(theirs: Shapes, ours: Shapes) -> dict[str, str]:
    """Return the file's variable for each of a layer's, or nothing unless all of the file's layer fits."""
    pairs = {counterpart(leaf, shape, ours) or "": leaf for leaf, shape in theirs.items()}
    is_fit = len(pairs) == len(theirs) and all(here and fits(theirs[leaf], ours[here]) for here, leaf in pairs.items())
    return pairs if is_fit and ("kernel" in pairs or len(pairs) == len(ours)) else {}


def _looks_like_a_layer(layer: Shapes) -> bool:
    kernels = [shape for shape in layer.values() if len(shape) > 1 and shape[0] > 1]
    return len(layer) > 1 and len(kernels) <= 1


def _take_loose(scope: str, layer: Shapes, loose: list[str], theirs: Shapes) -> dict[str, str]:
    """Remove from `loose` and return a variable for each of the layer's, if there is one for each."""
    found: dict[str, str] = {}
    for leaf, shape in layer.items():
        options = [name for name in loose if fits(theirs[name], shape) and name not in found.values()]
        if not options:
            return {}
        found[f"{scope}/{leaf}"] = max(options, key=lambda name: _likeness(name, f"{scope}/{leaf}", []))
    loose[:] = [name for name in loose if name not in found.values()]
    return found


def _roles(name: str) -> set[int]:
    words = set(re.findall("[a-z]+", name.lower()))
    return {index for index, role in enumerate(_ROLES) if role & words}


def _opposed(there: str, here: str) -> bool:
    return {frozenset(_roles(name) & {0, 1}) for name in (there, here)} == {frozenset([0]), frozenset([1])}


def _likeness(there: str, here: str, before: list[str]) -> tuple[bool, int, int]:
    shared_scopes = sum(is_within(name, scope) for name in before for scope in _enclosing(there))
    return there == here, -len(_roles(there) ^ _roles(here)), shared_scopes


def table(theirs: Shapes, ours: Shapes) -> str:
    """Return both lists of variables side by side, with the pairs that `suggest` finds in one row."""
    sources = suggest(theirs, ours)
    unused = sorted(theirs.keys() - sources.values(), key=_natural)
    pairs = [*((sources.get(name, ""), name) for name in ours), *((name, "") for name in unused)]
    rows = [("in the file", "in the networks")]
    rows += [(_described(there, theirs), _described(here, ours)) for there, here in pairs[:MAX_ROWS]]
    width = max(len(left) for left, _ in rows)
    more = [f"  and {len(pairs) - MAX_ROWS:,} more"] if len(pairs) > MAX_ROWS else []
    return "\n".join([*(f"  {left:{width}}   {right}".rstrip() for left, right in rows), *more])


def _described(name: str, shapes: Shapes) -> str:
    return f"{shown(name)} {shapes[name]}" if name else "-"


def shown(name: str) -> str:
    """Return a name from a file, short and without control characters."""
    return shorten(printable(name), 100)


def with_normalizer(theirs: Shapes, ours: Shapes, obs_shape: Shape) -> Shapes:
    """Add an observation normalizer to `ours` if the file has one. A map that places it turns normalize_obs on."""
    normalizer = dict.fromkeys((f"{NORMALIZER}/mean", f"{NORMALIZER}/std"), obs_shape)
    return {**normalizer, **ours} if suggest(theirs, normalizer) else ours


def with_split_head(ours: Shapes, scope: str) -> Shapes:
    """Show SAC's output layer as the two layers that most TF1 code has. A map that places both there joins them."""
    shapes: dict[str, Shape] = {}
    for name, layer in by_layer(ours).items():
        for half in _HALVES if name == scope else ("",):
            for leaf, shape in layer.items():
                shapes[f"{name}{half}/{leaf}"] = (*shape[:-1], shape[-1] // 2) if half else shape
    return shapes


def better_hidden_sizes(theirs: Shapes, ours: Shapes, sizes: Shape) -> tuple[Shape, Shapes]:
    """Return the `hidden_sizes` with which most of the file would fit, and the shapes that the networks would have."""
    inputs = {shape[0] for name, shape in ours.items() if name.endswith("/hidden_0/kernel")}
    kernels = [theirs[name] for name in sorted(theirs, key=_natural) if len(theirs[name]) == 2]
    options = {sizes: ours}
    for start in [i for i, kernel in enumerate(kernels) if kernel[0] in inputs][:MAX_CHAINS]:
        chain: Shape = (kernels[start][1],)
        for rows, columns in kernels[start + 1 :]:
            chain += (columns,) if rows == chain[-1] else ()
        for depth in range(1, min(len(chain), MAX_HIDDEN_LAYERS) + 1):
            options.setdefault(chain[:depth], _resized(ours, sizes, chain[:depth]))
    fitted = {option: suggest(theirs, shapes) for option, shapes in options.items()}
    # Hidden layers can be sized to fit anything, so other sizes count only if they lead to an output layer.
    best = max(options, key=lambda one: len(fitted[one]) * (one == sizes or any("/output" in n for n in fitted[one])))
    return best, options[best]


def _resized(ours: Shapes, old: Shape, new: Shape) -> Shapes:
    """Return the shapes with `new` hidden sizes in each plain MLP that has the `old` ones."""
    resized, layers = dict[str, Shape](), by_layer(ours)
    for scope, layer in layers.items():
        network, name = split(scope)
        if f"{network}/hidden_0" not in layers and name == "output":
            network = "main/shared"
        hidden = [layers.get(f"{network}/hidden_{i}", {}).get("bias") for i in range(len(old) + 1)]
        if old and hidden == [*((size,) for size in old), None] and layer.keys() == {"kernel", "bias"}:
            if name == "hidden_0":
                for i, shape in enumerate(itertools.pairwise((layer["kernel"][0], *new))):
                    resized |= {f"{network}/hidden_{i}/kernel": shape, f"{network}/hidden_{i}/bias": shape[1:]}
            if name.startswith("hidden_"):
                continue
            layer = {**layer, "kernel": (new[-1], layer["kernel"][1])}
        resized |= {f"{scope}/{leaf}": shape for leaf, shape in layer.items()}
    return resized


def flag(theirs: Shapes, ours: Shapes) -> str:
    """Return the command line's flag for a map that fits the shapes, or "" if nothing fits."""
    sources, layers, entries = suggest(theirs, ours), by_layer(theirs), dict[str, str]()
    for scope, layer in by_layer({here: ours[here] for here in sources}).items():
        names = {sources[f"{scope}/{leaf}"]: f"{scope}/{leaf}" for leaf in layer}
        there = split(next(iter(names)))[0]
        inside = {name for name in theirs if is_within(name, there) and not is_count(name, theirs)}
        is_whole = there and inside == names.keys() and _pair_up(_without_count(layers[there]), by_layer(ours)[scope])
        entries |= {there: scope} if is_whole else names
    text = ", ".join(f"{_yaml(there)}: {_yaml(re.sub(_HALF, '', here))}" for there, here in entries.items())
    has_weights = any(not here.startswith(NORMALIZER) for here in sources)
    return f"--set {shlex.quote(f'init_map={{{text}}}')}" if has_weights else ""


def _without_count(layer: Shapes) -> Shapes:
    return {leaf: shape for leaf, shape in layer.items() if not is_count(leaf, layer)}


def _yaml(name: str) -> str:
    is_plain = re.fullmatch(r"[A-Za-z_][\w./-]*", name) and not re.fullmatch("(?i)yes|no|on|off|true|false|null", name)
    return name if is_plain else json.dumps(name)


def scopes_of(chosen: Iterable[str], everything: Iterable[str]) -> list[str]:
    """Return the widest scopes that hold only `chosen` variables and together hold all of them."""
    chosen = list(chosen)
    mixed = {scope for name in set(everything) - set(chosen) for scope in _enclosing(name)}
    return list(dict.fromkeys(next((s for s in _enclosing(name) if s not in mixed), name) for name in chosen))


def _enclosing(name: str) -> Iterable[str]:
    return itertools.accumulate(name.split("/"), lambda scope, part: f"{scope}/{part}")
