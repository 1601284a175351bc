"""What people do about incidents. Each function takes a store from `api.open_store`."""

from tidegauge.lifecycle.acting import accept, acknowledge, feedback, mute, resolve, undo
from tidegauge.lifecycle.baselines import missed, reset
from tidegauge.lifecycle.lookup import deliveries, history, list_incidents, show
from tidegauge.lifecycle.reviewing import Review, review
from tidegauge.store.feedback import Action, Verdict
from tidegauge.store.outbox import Sent

__all__ = [
    "Action",
    "Review",
    "Sent",
    "Verdict",
    "accept",
    "acknowledge",
    "deliveries",
    "feedback",
    "history",
    "list_incidents",
    "missed",
    "mute",
    "reset",
    "resolve",
    "review",
    "show",
    "undo",
]
