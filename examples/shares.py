"""A tool that returns a DataFrame. The prices are made up.

fnextract ask "查询股票 600519 从 2024-03-01 到 2024-03-08 的股价" --tools examples/shares.py
"""

import math
from datetime import date

import pandas as pd


def share_prices(code: str, start: date, end: date) -> pd.DataFrame:
    """查询股票在一段日期内的每日股价。Get a share's daily prices between two dates.

    Args:
        code: 股票代码, the share's code.
        start: 开始日期, the first day.
        end: 结束日期, the last day.
    """
    days = pd.bdate_range(start, end, name="日期")
    base = sum(map(ord, code))
    closes = [round(base * (1 + math.sin(day.toordinal() / 9) / 20), 2) for day in days]
    return pd.DataFrame({"收盘价": closes}, index=days)
