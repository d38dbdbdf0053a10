domain: shop.py:shop
user: scripted
