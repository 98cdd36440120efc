from contextlib import ExitStack, closing

import pytest

from tests.review.jobs import OrdersJob, ReviewClient, serve_review


@pytest.fixture
def job(tmp_path, server):
    return OrdersJob(tmp_path, server)


@pytest.fixture
def connect(job):
    """Yield a function that starts a review of the job, and returns its client."""
    with ExitStack() as stack:

        def start_review(**options):
            client = ReviewClient(stack.enter_context(serve_review(job.output, **options)))
            stack.enter_context(closing(client.http))
            return client

        yield start_review
