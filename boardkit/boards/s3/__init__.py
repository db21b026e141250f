"""A board, a store or a summary in an S3 bucket."""

from boardkit.errors import InvalidInput

try:
    import boto3  # noqa: F401
except ImportError:
    raise InvalidInput("an s3:// address needs boto3", "Run `pip install boto3`.") from None
