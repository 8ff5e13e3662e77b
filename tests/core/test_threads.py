import threading
import warnings

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info

import valuekm as vk
from valuekm.core import threads
from valuekm.targeting import learners


@pytest.fixture(autouse=True)
def two_workers(monkeypatch):
    monkeypatch.setattr(threads, "WORKERS", 2)


def test_an_interrupt_does_not_wait_for_work_that_has_not_begun():
    begun, never = [], threading.Event()

    def work(item):
        begun.append(item)
        if not item:
            raise KeyboardInterrupt
        never.wait(0.2)

    with pytest.raises(KeyboardInterrupt):
        threads.on_threads(work, range(100))
    assert len(begun) < 50


def test_uplift_on_threads_gives_the_same_figures_and_leaves_no_setting_changed(monkeypatch):
    rng = np.random.default_rng(0)
    users = pd.DataFrame({"arm": rng.integers(2, size=1500), "x": rng.normal(size=1500)})
    users["spend"] = users["arm"] * users["x"] + rng.normal(size=1500)

    def figures():
        fit = vk.uplift(users, arm="arm", control=0, value="spend", features=["x"])
        return fit.tests, fit.scores

    alone = figures()
    settings, used, fit = (list(warnings.filters), threadpool_info()), set(), learners.Learner.fit
    monkeypatch.setattr(learners, "_THREADED_ROWS", 0)
    monkeypatch.setattr(
        learners.Learner, "fit", lambda *given: used.add(threading.current_thread()) or fit(*given)
    )
    for ours, theirs in zip(figures(), alone, strict=True):
        assert ours.equals(theirs)
    assert len(used - {threading.main_thread()}) >= 2
    assert (warnings.filters, threadpool_info()) == settings
