"""Attacks: ordinary classifiers of the private label that treat every class as equally likely."""

from privsub.attacks._dbscan import DBSCANAttack
from privsub.attacks._mlp import MLPAttack
from privsub.attacks._svm import SVMAttack

__all__ = ["DBSCANAttack", "MLPAttack", "SVMAttack"]
