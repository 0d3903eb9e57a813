"""How the state that each older format saved becomes that of the next.

No other code knows of older formats. Each migration takes the saved dictionary and returns a new
one, and ``MIGRATIONS`` lists them by class and by the format that they read.
"""

import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from privsub._input.types import Array

# --------------------------------------------------------------------------------------------------
# What a migration is.

# An object's attributes by name, as they are saved.
State = dict[str, Any]

# migrations[name][n] turns the state of the class of that name from version n into version n + 1.
# A class whose state did not change between two versions has no entry.
Migrations = dict[str, dict[int, Callable[[State], State]]]


# --------------------------------------------------------------------------------------------------
# Migrations of RDCA, UtilityDesensitizer, and what every desensitizer holds.


def gets_private_columns(state: State) -> State:
    """Formats 1 and 2 kept no names of private columns, and nothing to know them by in an index."""
    if not any(name.endswith("_") for name in state):
        return state
    guard: State = {"held": [], "cleared": [], "labels": []}
    return {**state, "private_columns_": [], "_index_guard_": guard}


def gets_private_levels(state: State) -> State:
    """Format 3 also kept digests of the classes, to guess at the label in a later index."""
    state = dict(state)
    if "_index_guard_" in state:
        state["_private_levels_"] = state.pop("_index_guard_")["held"]
    return state


def _moments_get_weights(state: State) -> State:
    """In format 1 every row had a weight of 1, and every label was known."""
    if "_moments_" not in state:
        return state
    moments = state["_moments_"]
    labels = [{**label, "known_sum": None} for label in moments["labels"]]
    return {**state, "_moments_": {**moments, "weight": moments["n_rows"], "labels": labels}}


def _moments_get_sizes(state: State) -> State:
    """Format 2 knew only the weight of each class, and removed no component for few rows."""
    state = gets_private_columns(state)
    if "_moments_" not in state:
        return state
    moments = state["_moments_"]
    per_weight = moments["n_rows"] / moments["weight"]
    labels = [
        {
            **label,
            "sizes": np.ceil(label["counts"] * per_weight - 1e-9).astype(int),
            "n_unknown": round((moments["weight"] - label["counts"].sum()) * per_weight),
            "settled": None,
            "guessed": False,
        }
        for label in moments["labels"]
    ]
    n_different = moments["n_rows"]
    if "mean_" not in state:  # It is yet to be solved, and must come out as it would have.
        n_different = max(n_different, 2 * len(moments["squares"]))
    names = [x["name"] for x in labels if not x["name"].startswith("sensitive_features")]
    return {
        **state,
        "_moments_": {**moments, "labels": labels, "n_different": n_different},
        "private_columns_": names,
        "_index_guard_": {**state["_index_guard_"], "held": list(names)},
    }


def _utility_gets_no_adaptation(state: State) -> State:
    """Format 1 held no column back, and used the ridge as it was given."""
    if "_map_" in state:
        state = {**state, "ridge_": state["ridge"]}
    if state.get("_fourier_") is None:
        return state
    return {**state, "_fourier_": {**state["_fourier_"], "reach": None}}


# --------------------------------------------------------------------------------------------------
# Migrations of GeneralDesensitizer.


def _names_its_method(state: State) -> State:
    """Format 2 always released the network's code."""
    state = {**gets_private_columns(state), "output": "components"}
    if "_encoder_" not in state:
        return state
    return {**state, "method_": "code", "_encoder_": {**state["_encoder_"], "kind": "code"}}


# --------------------------------------------------------------------------------------------------
# Migrations of certificates and CertifiedDesensitizer.


def _certificate_gets_a_unit(state: State) -> State:
    """Format 1 weighed rows equally, even in groups."""
    return {**state, "unit": "row"}


def _certificate_covers_groups(state: State) -> State:
    """Format 3 bounded a random group, and not a random row of one."""
    return {**state, "covers_rows": state["n_groups"] == state["n_rows"], "n_classes": {}}


def _gets_no_checks(state: State) -> State:
    """Format 3 did not count its tries at recertifying, and had no encoder of its own."""
    state = {**gets_private_levels(state), "fresh_rows": False}
    if "_cells_" not in state:
        return state
    search = state["_search_"]
    if search is not None and (private := search["reader"]["private"]) is not None:
        search = {**search, "reader": {**search["reader"], "private": {**private, "encoder": None}}}
    return {**state, "_search_": search, "_n_checks_": 0, "holdout_": state["holdout"]}


def _gets_no_search(state: State) -> State:
    """Formats 1 and 2 only rounded an output, and kept nothing to predict ``y`` from."""
    state = {**state, "sensitive_type": "auto", "utility_type": "auto"}
    if "_cells_" not in state:
        return state
    return gets_private_columns({**state, "_search_": None, "_answers_": None})


# --------------------------------------------------------------------------------------------------
# Migrations of TableEncoder and TableDesensitizer.


def _encoder_knows_no_durations(state: State) -> State:
    """Format 3 read a duration as seconds, and did not note that it had."""
    return {**state, "durations_": []} if "readings_" in state else state


def _renamed(state: State, **new_keys: str) -> State:
    return {new_keys.get(key, key): value for key, value in state.items()}


def _table_from_format_3(state: State) -> State:
    """Format 3 had one chain, no ids, and hashed each class's name without its case."""
    state = gets_private_levels(state)
    if "_chain_" not in state:
        return state
    old = state["_chain_"]
    steps = [
        _renamed(step, habit="pattern")
        | {
            "role": step["role"].replace("habit", "pattern"),
            "levels": _renamed(step["levels"], marks="categories", homes="bin_groups"),
            "held": np.empty(0),
            "alike": 1.0,
        }
        for step in old["steps"]
    ]
    formats = [
        _renamed(own, marks="categories") | {"kind": own["kind"].replace("marks", "categories")}
        for own in old["formats"]
    ]
    lookups = {child: _renamed(own, marks="categories") for child, own in old["lookups"].items()}
    chain = {**old, "formats": formats, "lookups": lookups}
    return {
        **state,
        "_chain_": {**chain, "steps": steps, "orders": [], "by_rank": False},
        "_codings_": [{**one, "caseless": one["classes"]} for one in state["_codings_"]],
        "_ids_": {"declared": False, "column": None},
        "_with_y_": None,
        "utility_columns_": None,
        "_needed_": [np.nan] * len(state["_names_"]),
    }


# --------------------------------------------------------------------------------------------------
# Migrations of DisPNet, its checkpoints and FrozenEncoder.


def _dispnet_keeps_its_relu(state: State) -> State:
    """In format 1 the named image encoders ended in a ReLU, and there was no kernel penalty."""
    state = {**state, "gamma_hide": 0.0, "output": "auto", "activation": "relu"}
    if "_layout_" not in state:
        return state
    layout = {**state["_layout_"], "activation": "relu"}
    layout["module"] = {**layout["module"], "output": "bottleneck"}
    if layout["criterion"] is not None:
        layout["criterion"] = {**layout["criterion"], "gamma_hide": 0.0, "output": "bottleneck"}
    return {**state, "_layout_": layout}


def _dispnet_takes_numbers(state: State) -> State:
    """Format 3 had no encoder of token ids, and no parameter for the activation."""
    state = {"activation": "tanh", **gets_private_levels(state)}
    if "_layout_" not in state:
        return state
    layout = state["_layout_"]
    layout = {**layout, "module": {**layout["module"], "n_ids": 0}}
    return {**state, "activation": layout["activation"], "_layout_": layout}


def _dispnet_keeps_its_odds(state: State) -> State:
    """Format 2 set no limit to the log-odds, and pickled the user's modules whole."""
    state = {**gets_private_columns(state), "_modules": {}}
    if "_layout_" not in state:
        return state
    layout, net = state["_layout_"], state["net_"]
    if layout["encoder"] is None:
        net = {**net, "encoder": _whole(net["encoder"])}
    layout = {**layout, "module": {**layout["module"], "most_log_odds": None}}
    return {**state, "_layout_": layout, "net_": net}


def _frozen_encoder_stays_whole(state: State) -> State:
    """Format 2 pickled the user's module whole."""
    state = {**state, "_modules": {}}
    if "encoder_" in state and state["_name_"] is None:
        state["encoder_"] = _whole(state["encoder_"])
    return state


def _whole(module: object) -> State:
    return {"skeleton": module, "tensors": []}


def _checkpoint_keeps_its_relu(state: State) -> State:
    """A run that began in format 1 ends with its own network, and has no state of callbacks."""
    return {**state, "activation": "relu", "fingerprints": {}, "callbacks": None, "frozen": []}


# --------------------------------------------------------------------------------------------------
# Migrations of fitted attacks.


def _clusters_get_votes(state: State) -> State:
    """Format 1 kept only the class that won each cluster."""
    state = dict(state)
    if "_names_" in state:
        state["_votes_"] = np.eye(len(state["classes_"]))[state.pop("_names_")]
    return state


# --------------------------------------------------------------------------------------------------
# Migrations of reports. Every figure and sentence that one saved stays as it was.


def _report_from_format_1(state: State) -> State:
    """Format 1 made no checks but the mean, and had two measures, told apart by their chance."""

    def measured(record: State) -> State:
        return {**record, "measure": "balanced accuracy" if record["chance"] else "R squared"}

    def judged(record: State) -> State:
        outcome = "inconclusive" if record["leaked_before"] is False else "none found"
        if record["leaks"]:
            outcome = "leaks" if record["low"] > (record["label_leakage"] or 0) else "label only"
        summary = state["verdict"] if record["label"] == state["label"] else ""
        return measured(record) | {
            "at_most": record["high"],
            "outcome": outcome,
            "passed": None,
            "summary": summary,
        }

    old = state["tables"]
    tables = old | {
        "attacks": [measured(record) | {"train_rows": None} for record in old["attacks"]],
        "labels": [judged(record) for record in old["labels"]],
        "utility": [record | {"task": "y"} for record in old["utility"]],
        "measures": [],
    }
    certificate = state["certificate"] and {"unit": "row", **state["certificate"]}
    new = ("outcome", "passed", "max_leakage", "advice", "audited", "date", "privsub_version")
    return dict.fromkeys(new) | state | {"tables": tables, "certificate": certificate}


def _report_from_format_2(state: State) -> State:
    if "measures" not in state["tables"]:
        # Release 0.2 stamped a report of format 1 that it saved again, and left its tables alone.
        state = _report_from_format_1(state)

    def allows_release(record: State) -> bool:
        # Its limit ignored exposed rows, and y excused even a label that is read in every row.
        clean = record["outcome"] in ("label only", "none found") and record["privacy"] > 0.2
        return clean and record["passed"] is not False

    def titled(record: State) -> State:
        title = record["check"] + ("" if record["rows"] is None else f" ({record['rows']})")
        return record | {"title": title, "decides": record["check"] != "linkage of groups"}

    old = state["tables"]
    tables = old | {
        "labels": [x | {"allows_release": allows_release(x)} for x in old["labels"]],
        "measures": [titled(record) for record in old["measures"]],
        "pooling": [record | {"label_leakage": None} for record in old["pooling"]],
        "proxies": [],
    }
    source: State = {
        "files": [],
        "left_out": {},
        "fitted_on_rows": False if state["rows"]["fit"] else None,
    }
    return state | {"tables": tables, "source": source, "beyond_certificate": None}


def _report_from_format_3(state: State) -> State:
    """Format 3 named no output, and did not say how small a leak it would have found."""
    old = state["tables"]

    def too_few(record: State) -> bool:
        floor = max(record["chance"], record["label_leakage"] or 0)
        is_wide = record["high"] > min(record["low"], floor) + (1 - record["chance"]) / 2
        return record["outcome"] != "leaks" and is_wide

    tables = old | {
        "labels": [record | {"smallest_leak": None} for record in old["labels"]],
        "measures": [record | {"too_few": too_few(record)} for record in old["measures"]],
        "fidelity": [],
    }
    source = state["source"] | {"output": None}
    return state | {"tables": tables, "source": source, "certainty": None}


# --------------------------------------------------------------------------------------------------
# What the first release left in the image cache, and in pickles that point into it.
#
# Neither has a format version, so each is known by its content.


def older_pixels(entry: Path) -> Array | None:
    """Those of a whole entry in version 1 of NumPy's format, which had no checksum."""
    # NumPy parses its header as Python.
    with suppress(OSError, ValueError, SyntaxError, TokenError), entry.open("rb") as file:
        if np.lib.format.read_magic(file) == (1, 0):
            return np.load(entry)
    return None


def upgraded_images(state: State) -> State:
    """The state of ``_CachedImages``. Wrong pixels cannot be mended without their sources."""
    if Path(state["folder"]).name.startswith("dicom-"):
        warnings.warn(
            "These images were cached by an earlier DICOM reader, which misread colour, padding, "
            "functional groups and some lookup tables. Call the loader again.",
            stacklevel=3,
        )
    return state


MIGRATIONS: Migrations = {
    "RDCADesensitizer": {1: _moments_get_weights, 2: _moments_get_sizes, 3: gets_private_levels},
    "UtilityDesensitizer": {
        1: _utility_gets_no_adaptation,
        2: gets_private_columns,
        3: gets_private_levels,
    },
    "NoDesensitizer": {2: gets_private_columns, 3: gets_private_levels},
    "BaseDesensitizer": {2: gets_private_columns, 3: gets_private_levels},
    "GeneralDesensitizer": {2: _names_its_method, 3: gets_private_levels},
    "TableEncoder": {3: _encoder_knows_no_durations},
    "Certificate": {1: _certificate_gets_a_unit, 3: _certificate_covers_groups},
    "CertifiedDesensitizer": {2: _gets_no_search, 3: _gets_no_checks},
    "TableDesensitizer": {3: _table_from_format_3},
    "DisPNet": {1: _dispnet_keeps_its_relu, 2: _dispnet_keeps_its_odds, 3: _dispnet_takes_numbers},
    "FrozenEncoder": {2: _frozen_encoder_stays_whole},
    "checkpoint": {1: _checkpoint_keeps_its_relu},
    "DBSCANAttack": {1: _clusters_get_votes},
    "PrivacyReport": {1: _report_from_format_1, 2: _report_from_format_2, 3: _report_from_format_3},
}
