"""What an audit can tell of a private label and its release, before any attack."""

import re
from collections.abc import Sequence

import numpy as np

from privsub._input.label import Label
from privsub._input.types import Index
from privsub.evaluation._checks.finding import People, Scene
from privsub.evaluation._sample import LabelPlan
from privsub.evaluation._splits import groups_are_the_label

# More classes than this are taken for people, whatever they are called.
_MOST_CATEGORIES = 10
_PERSON = re.compile(
    r"(?<![a-z])(id|who|pid|uid|name|(user|first|last|full|sur|nick)name|person|people|identity|"
    r"individual|subject|participant|volunteer|user|patient|customer|client|member|employee|staff|"
    r"worker|student|pupil|teacher|doctor|nurse|speaker|author|writer|owner|driver|player|agent|"
    r"operator|rater|account|e?mail|nom|nombre|nome|имя)(s|id)?(?![a-z])|姓名|名前|氏名|用户|患者|이름"
)
_CATEGORY = re.compile(
    r"(?<![a-z])(sex|gender|race|ethnic|religio|marital|status|nation|countr|region|language|"
    r"orientation|diagnos|disab|party|education|occupation|group|type|categor)|"
    r"性别|性別|民族|种族|人種|宗教|国籍|地区|类别|성별"
)


def scene_of(
    plan: LabelPlan,
    rows: Index,
    utility: Sequence[Label],
    groups: Index | None,
    *,
    by_estimator: bool,
    as_it_stands: bool,
) -> Scene:
    """``as_it_stands`` says that ``X`` itself is the release, so that ``y`` may well go with it."""
    label, first = plan.label, plan.columns[0]
    people = are_people(label, groups)
    if len(plan.columns) > 1:
        people = "no" if all(are_people(one, groups) == "no" for one in plan.columns) else "maybe"
    is_named = len(utility) == 1 and utility[0].name not in ("y", "utility")
    return Scene(
        positions=rows,
        sequence=label,
        learnable=plan.available.train,
        # An estimator will meet other rows, in another order.
        order_is_released=not by_estimator,
        utility_is_released=as_it_stands,
        utility_name=utility[0].name if is_named else "the utility label",
        people=people,
        new_people=plan.new_people,
        halves_of_one_label=halves_of_one_label(label, utility),
        rereads=first.name if label.continuous and not first.continuous else None,
    )


def are_people(label: Label, groups: Index | None) -> People:
    """Whether the classes are people. A report names them only if the answer is no."""
    if label.classes is None:
        return "no"
    if groups_are_the_label(label, groups):
        return "yes"
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label.name).casefold()
    is_category, is_person = _CATEGORY.search(name), _PERSON.search(name)
    if is_person and not is_category:
        return "yes" if label.n_classes > 2 else "maybe"
    if label.n_classes > _MOST_CATEGORIES:
        return "maybe"
    looks_named = all(_is_name_like(str(one), label.n_classes) for one in label.classes)
    return "maybe" if looks_named and (is_person or not is_category) else "no"


def _is_name_like(text: str, n_classes: int) -> bool:
    """An address, a code, or words that are not in lower case: one word, only if among several."""
    words = text.split()
    capitals = bool(words) and all(word[0].isalpha() and not word[0].islower() for word in words)
    return bool(re.search(r"@|\d\d", text)) or (capitals and (len(words) > 1 or n_classes > 2))


def halves_of_one_label(label: Label, utility: Sequence[Label]) -> bool:
    """Whether each row has a real class in just one of the two, as ``split_label`` makes them.

    The other then holds a filler, which stands for "none of these" and is nobody's secret.
    """
    if len(utility) != 1 or min(label.n_classes, utility[0].n_classes) < 3:
        return False
    known = label.known & utility[0].known
    pairs = np.unique(np.c_[label.values[known], utility[0].values[known]], axis=0)
    if len(pairs) != label.n_classes + utility[0].n_classes - 2:
        return False
    fillers = [np.bincount(codes).argmax() for codes in pairs.T]
    return bool(((pairs == fillers).sum(axis=1) == 1).all())
