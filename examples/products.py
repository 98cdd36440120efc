"""A keyword search over a made-up catalogue.

fnextract ask "노트북 상품을 찾아줘" --tools examples/products.py
"""

from dataclasses import dataclass


@dataclass
class Product:
    name: str
    won: int


_PRODUCTS = [
    Product("가벼운 노트북 14인치", 1_290_000),
    Product("게이밍 노트북 16인치", 2_150_000),
    Product("무선 키보드", 59_000),
    Product("무선 마우스", 32_000),
    Product("방수 운동화", 89_000),
]


def search_products(keyword: str) -> list[Product]:
    """키워드로 상품을 검색합니다. Search the products by keyword.

    Args:
        keyword: 상품 이름에 들어 있는 단어, a word of the product's name.
    """
    return [product for product in _PRODUCTS if any(word in product.name for word in keyword.split())]
