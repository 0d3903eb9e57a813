"""An audit's findings in plain words. Nothing here ever calls features safe."""

from privsub._measures.measures import measure_of
from privsub._state.versions import State
from privsub.report._records import LabelRecord, MeasureRecord, Tables


def summary(label: LabelRecord, tables: Tables, grouped: bool) -> str:
    """What was found about one label, for a reader who does not program."""
    name = label["label"]
    measure = measure_of(label)
    checks = [record for record in tables["measures"] if record["label"] == name]
    linked = [x for x in checks if x["check"] == "linkage of groups" and x["outcome"] == "leaks"]
    checks = [record for record in checks if record["check"] != "linkage of groups"]
    score = measure.phrase(label["leakage"])
    chance = f"chance is {measure.format(label['chance'])}"
    at_most = f"up to {measure.phrase(label['at_most'])} cannot be ruled out"
    further = "; ".join(_figure(record) for record in checks[1:])

    if label["outcome"] == "leaks":
        leaks = [record for record in checks if record["outcome"] == "leaks"]
        first, *others = (_clause(record, grouped) for record in leaks)
        exposed = [x["class"] for x in tables["classes"] if x["exposed"] and x["label"] == name]
        if exposed:
            first += f", and picks out {', '.join(map(repr, exposed[:3]))} above all"
        text = f"These features leak {name}: {first}."
        if leaks[0]["check"] != "leakage":
            text += f" The average over single rows, {score}, does not show it."
        elif others:  # Once the mean leaks, so does nearly everything else.
            others = [f"other checks agree: {'; '.join(map(_figure, leaks[1:]))}"]
        text += "".join(f" {clause[0].upper()}{clause[1:]}." for clause in others)
        text += " Do not release them as private."
    elif label["outcome"] == "label only":
        text = (
            f"These features reveal {name} at {score}, where {chance}, though not clearly more "
            "than "
            f"the utility label itself gives away ({measure.phrase(label['label_leakage'] or 0)}); "
            f"{at_most}."
        )
    elif label["outcome"] == "none found":
        text = (
            f"No attack clearly beat chance on {name}: the best scored {score}, where {chance}, "
            f"though {at_most}."
        )
    elif label["leaked_before"] is False:
        text = (
            f"This audit is inconclusive: no attack beat chance, but none read {name} from the raw "
            "features either."
        )
    else:
        text = (
            f"This audit is inconclusive: the best attack read {name} at {score}, where {chance}, "
            f"but the test is so small that {at_most}."
        )
    if label["outcome"] in ("label only", "none found"):
        if further:
            text += f" Nor did the other checks find more: {further}."
        text += " That is evidence, not proof: a better attacker may succeed."
    for record in linked:
        text += f" Apart from {name}, {_clause(record, grouped)}."
    return text


def _figure(record: MeasureRecord) -> str:
    measure = measure_of(record)
    interval = measure.format_interval(record["low"], record["high"])
    figure = f"{record['check']} {measure.format(record['value'])} {interval}"
    if (record["label_leakage"] or 0) > record["chance"] + 0.01:
        figure += f" against {measure.format(record['label_leakage'])} from the utility label"
    return figure


def _clause(record: MeasureRecord, grouped: bool) -> str:
    """One check that found a leak."""
    measure = measure_of(record)
    low, high = measure.format(record["low"]), measure.format(record["high"])
    score = f"{measure.phrase(record['value'])} (between {low} and {high})"
    against = f"where chance is {measure.format(record['chance'])}"
    if (record["label_leakage"] or 0) > record["chance"] + 0.01:
        against += f" and the utility label alone gives {measure.format(record['label_leakage'])}"
    owner = "one person" if grouped else "one private class"
    attacker = {
        "leakage": f"the {record['attack']} attack reads it at",
        "bands": "an attacker tells which band it lies in at",
        "ROC AUC": "an attacker ranks the rows by it with",
        "most exposed rows": (
            f"some rows are exposed, as an attacker's {record['rows']} surest guesses have a "
            "precision of"
        ),
        "knowing y": "an attacker who also knows the utility label reads it at",
        "pooled rows": f"an attacker who pools {record['rows']} rows of {owner} reads it at",
        "linkage": "two rows can be told to have the same private class with",
        "linkage of groups": "two rows can be told to be one person's with",
    }[record["check"]]
    return f"{attacker} {score}, {against}"


def advice(label: LabelRecord, *, certified: bool) -> str:
    """What to try next, for the reader who does program."""
    match label["outcome"]:
        case "leaks" if certified:
            return "Try fewer cells, or a lower max_leakage."
        case "leaks":
            return (
                "For one known task, try UtilityDesensitizer with a small margin; for tasks not "
                "yet "
                "known, GeneralDesensitizer with a greater strength. CertifiedDesensitizer bounds "
                "what either leaks."
            )
        case "label only":
            return (
                "Going lower costs utility: try UtilityDesensitizer(conditional=False), or a "
                "coarser task."
            )
        case "inconclusive":
            return "Audit more rows, or pass a stronger attack."
    remedy = "the certificate" if certified else "a certificate (CertifiedDesensitizer)"
    return f"Only {remedy} bounds every attacker."


def warnings(tables: Tables, certificate: State | None, grouped: bool) -> list[str]:
    """What the tables show that a reader of the headline would miss."""
    found = []
    for label in tables["labels"]:
        found += _of_label(label, tables, grouped)
        if certificate and label["low"] > certificate["bounds"].get(label["label"], 1):
            found.append(_beaten(label, certificate))
    exposed = sorted((x for x in tables["classes"] if x["exposed"]), key=lambda x: -x["recall"])
    return found + [
        f"Class {x['class']!r} of {x['label']} is exposed: {x['recall']:.0%} of its rows are "
        f"recognised, and only {x['false_alarms']:.0%} of others are taken for it."
        for x in exposed[:3]
    ]


def _beaten(label: LabelRecord, certificate: State) -> str:
    cause = "these rows are unlike the certified ones"
    if certificate["unit"] == "group":
        cause += ", or large groups, which the bound counts no more than small ones, leak more"
    return (
        f"An attack on {label['label']} beat the certified bound of "
        f"{certificate['bounds'][label['label']]:.1%}, so {cause}. Do not cite that bound for "
        "these rows: recertify on such rows."
    )


def _of_label(label: LabelRecord, tables: Tables, grouped: bool) -> list[str]:
    name = label["label"]
    found = []
    if label["leaked_before"] is False:
        found.append(
            f"The attacks are too weak to read {name} even from the raw features, so their "
            "failure afterwards says little."
        )
    if label["rising"]:
        n_rows = max(record["rows"] for record in tables["learning"] if record["label"] == name)
        found.append(
            f"Leakage of {name} is still rising with the attacker's rows, so one with more than "
            f"{n_rows:,} would do better."
        )
    for record in (x for x in tables["measures"] if x["label"] == name and x["outcome"] == "leaks"):
        measure = measure_of(record)
        if record["check"] == "pooled rows" and record["value"] > label["leakage"] + 0.1 * (
            1 - label["chance"]
        ):
            found.append(
                f"An attacker who pools {record['rows']} rows of "
                f"{'one person' if grouped else 'one private class'} reads {name} at "
                f"{measure.phrase(record['value'])}, against {measure.phrase(label['leakage'])} "
                "from one row."
            )
        if record["check"] == "linkage of groups" and label is tables["labels"][0]:
            found.append(
                f"Rows of one person can be linked ({measure.phrase(record['value'])}). That does "
                "not "
                "count in the outcome. If who someone is should be hidden too, audit it as the "
                "private label."
            )
    return found
