#!/usr/bin/env python3
"""Prints the figures that the statistics of `cowork eval` are tested against.

pip install scipy statsmodels
bench/scipy_figures.py > crates/verdict/src/eval/scipy.json
"""

import importlib
import json
import random

stats = importlib.import_module("scipy.stats")
proportion = importlib.import_module("statsmodels.stats.proportion")
multitest = importlib.import_module("statsmodels.stats.multitest")
chance = random.Random(1)


def table(first: int, second: int) -> dict[str, object]:
    a, b = chance.randint(0, first), chance.randint(0, second)
    return {
        "counts": [[a, first], [b, second]],
        "fisher": stats.fisher_exact([[a, first - a], [b, second - b]]).pvalue,
        "wilson": list(stats.binomtest(a, first).proportion_ci(method="wilson")),
        "newcombe": list(proportion.confint_proportions_2indep(b, second, a, first, method="newcomb")),
    }


def samples(first: int, second: int, spread: int) -> dict[str, object]:
    a = [chance.randint(0, spread) for _ in range(first)]
    b = [chance.randint(spread // 3, spread + spread // 3) for _ in range(second)]
    return {"samples": [a, b], "p": stats.mannwhitneyu(a, b, method="asymptotic").pvalue}


def family(size: int) -> dict[str, object]:
    ps = [round(chance.random() ** 3, 3) for _ in range(size)]
    holm = multitest.multipletests(ps, method="holm")[1]
    return {"ps": ps, "bh": list(stats.false_discovery_control(ps)), "holm": list(holm)}


sizes = [(1, 1), (3, 3), (4, 5), (5, 5), (5, 5), (5, 5), (8, 7), (10, 10), (10, 10), (20, 17), (50, 50), (1000, 990)]
figures = [table(*pair) for pair in sizes * 3]
figures += [samples(*pair, spread) for pair in sizes[1:10] for spread in (4, 9999)]
figures += [family(size) for size in (1, 4, 12)]
print("[\n" + ",\n".join(map(json.dumps, figures)) + "\n]")
