from lambda_runtime import Record


def process(record: Record) -> None:
    order = record.json()
    if order["quantity"] < 1:
        raise ValueError(f"order {order['id']} has no items")
    print(f"handled order {order['id']}")
