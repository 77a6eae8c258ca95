"""Which transform joins two feature spaces, or why none can."""

from dataclasses import replace

from cgc_spark.coding.space import FeatureSpace
from cgc_spark.errors import InputError
from cgc_spark.learning.transform import cells, centres
from cgc_spark.learning.transform.cell_plan import FITTED, CellPlan, word_count
from cgc_spark.learning.transform.pairs import BlockPlan, PairPlan, pair_space, pyramid_space

Plan = CellPlan | BlockPlan

# `ridge` is the default with auxiliary images and `sharp` without. The other two are the paper's.
METHODS = ("ridge", "sharp", "lstsq", "reassign")
# Sums travel whole from task to task: 8,192 words on each side come to 0.8 GB.
_MAX_SUMS_BYTES = 10**9


def plan_transform(
    source: FeatureSpace, target: FeatureSpace, method: str | None, has_auxiliary: bool
) -> Plan:
    """Refuses, with the reason, a pair that the method cannot convert."""
    method = method or ("ridge" if has_auxiliary else "sharp")
    if method not in METHODS:
        raise InputError(f"No transform method {method!r}: choose from {', '.join(METHODS)}.")
    for name, space in (("source", source), ("target", target)):
        if space.encoding.residual:
            raise InputError(
                f"The {name} features are {space.encoding.assign} vectors, which hold offsets from "
                "their own words and not amounts of them, so they cannot be converted. Use a "
                "bag-of-words recipe such as 'default', or extract the features again."
            )
    words = _plan_cells(pyramid_space(source), pyramid_space(target), method, has_auxiliary)
    if not source.encoding.pair_columns and not target.encoding.pair_columns:
        return words
    plans, starts = [words], [0]
    if target.encoding.pair_columns:
        alike = (
            source.encoding.pair_columns > 0 and source.encoding.reaches == target.encoding.reaches
        )
        plans.append(
            _plan_pairs(source, target, words) if alike else _estimate_pairs(target, words)
        )
        starts.append(words.source.dimension if alike else 0)
    return BlockPlan(source, target, tuple(plans), tuple(starts))


def _plan_pairs(source: FeatureSpace, target: FeatureSpace, words: CellPlan) -> CellPlan:
    ours, theirs = pair_space(source), pair_space(target)
    if words.needs_auxiliary:
        _check_fit(ours, theirs, words.method, auxiliary=True)
    elif source.communities is None or target.communities is None:
        raise InputError(
            "Imported features do not say which words their pair counts group. Give --auxiliary "
            "images, with the ridge method."
        )
    return PairPlan(ours, theirs, words.method, words)


def _estimate_pairs(target: FeatureSpace, words: CellPlan) -> CellPlan:
    """With no such counts in the source, they are predicted from the whole image's words."""
    if words.method != "ridge":
        raise InputError(
            "The target counts pairs of communities that the source does not, and only the ridge "
            "method can estimate them. Give --auxiliary images, and leave --method out."
        )
    pairs = pair_space(target)
    one_cell = replace(pairs, encoding=pairs.encoding.model_copy(update={"pyramid": ((1, 1),)}))
    return _plan_cells(words.source, one_cell, words.method, has_auxiliary=True)


def _plan_cells(
    source: FeatureSpace, target: FeatureSpace, method: str, has_auxiliary: bool
) -> CellPlan:
    ours, theirs = source.encoding, target.encoding
    cells.tiling_levels(ours, theirs)
    shared = {"lstsq": ["pyramid"], "reassign": ["pyramid", "level_weights", "power"]}
    for key in shared.get(method, []):
        if getattr(ours, key) != getattr(theirs, key):
            raise InputError(
                f"The paper's {method} method needs the same encoding.{key} on both sides. "
                "Leave --method out to use one that does not."
            )
    if method in FITTED:
        _check_fit(source, target, method, has_auxiliary)
    else:
        _check_reassignment(source, target, method)
    return CellPlan(source, target, method)


def _check_fit(source: FeatureSpace, target: FeatureSpace, method: str, auxiliary: bool) -> None:
    if not auxiliary:
        raise InputError(f"The {method} method learns from unlabelled images; give --auxiliary.")
    ours, theirs = word_count(source), word_count(target)
    if 4 * ours**2 + 8 * ours * theirs > _MAX_SUMS_BYTES:
        raise InputError(
            f"{ours:,} source and {theirs:,} target words are too many to fit on auxiliary images "
            "(the limit is about 9,000 on each side). Use --method sharp, or a smaller codebook."
        )


def _check_reassignment(source: FeatureSpace, target: FeatureSpace, method: str) -> None:
    reason = centres.why_incomparable(source, target)
    if not reason and method == "sharp":
        if source.encoding.pooling != target.encoding.pooling:
            reason = "they count words differently (encoding.pooling)"
        elif "paper" in (source.encoding.diffusion, target.encoding.diffusion):
            reason = "the paper's graph coding puts a word's neighbours in its place"
        elif centres.lie_apart(source, target):
            reason = "the imported words lie apart from the others, as another descriptor's would"
    if reason:
        raise InputError(
            f"The two codebooks alone cannot give a transform: {reason}. "
            "Give --auxiliary images, with the ridge method."
        )
