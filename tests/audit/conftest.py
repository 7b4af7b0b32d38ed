import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def loans():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"income": rng.normal(50, 12, 246), "debt": rng.gamma(2, 5, 246), "region": rng.choice(list("NESW"), 246)},
        index=[f"{i:03}" for i in range(246)],
    )
    risk = (X.debt - 10) / 6 - (X.income - 50) / 10 + (X.region == "N") + rng.logistic(size=246)
    return X[6:], pd.Series(np.where(risk > 0.8, "bad", "good"), X.index)[6:], X[:6]
