import os
from decimal import Decimal
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from pydantic import BaseModel

from lambda_runtime import Record, Retry, batch_handler


class Order(BaseModel):
    id: str
    amount: Decimal


def order_in(record: Record) -> Order:
    return record.unwrap().parse(Order)  # A body that is no Order is dead-lettered at once.


@batch_handler(idempotency_key=lambda record: order_in(record).id)
def charge(record: Record) -> None:
    request = Request(os.environ["PAYMENT_API"], order_in(record).model_dump_json().encode())
    try:
        urlopen(request, timeout=10).close()
    except HTTPError as error:
        if error.code == 429:
            raise Retry(int(error.headers["Retry-After"]), rest_of_batch=True) from error
        raise
