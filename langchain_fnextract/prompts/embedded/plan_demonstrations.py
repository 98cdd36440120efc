"""The embedded model's fixed prompt prefix: the rules, and a model-written example of each type of reply."""

from langchain_core.messages import SystemMessage

from ..texts import CONTINUE_NOTE, RESULTS_HEADING
from .demonstrations import build_turns

FUNCTIONS_LABEL = "Functions:"
REQUEST_LABEL = "Request:"
ANSWER_LABEL = "Answer:"
NO_CALL = "no_suitable_function()"

_PLAN_INSTRUCTIONS = f"""\
Turn each request into calls to the Python functions listed last, one call per line. Cover every part of the \
request, with a separate call for each item. Copy values without translating them, and omit optional \
arguments that the request does not mention.
If no function does what is requested, reply {NO_CALL}.
If a required value is missing, reply ask_user(question="...")."""

_OFFICE_FUNCTIONS = f'''\
{FUNCTIONS_LABEL}
def team_of(employee: str) -> str:
    """The team that an employee works in."""
def office_of(team: str) -> str:
    """The office where a team sits."""
def desk_count(office: str) -> int:
    """The number of desks in an office."""'''

_GARDEN_FUNCTIONS = f'''\
{FUNCTIONS_LABEL}
def water_bed(crop: str, litres: float, mist: bool = ...):
    """Water a garden bed."""
def order_seeds(crops: list[str], discount: float = ...):
    """Order packets of seeds."""'''

_PLAN_EXAMPLES = [
    (
        f"{_OFFICE_FUNCTIONS}\n\n{REQUEST_LABEL} How many desks are in the office of Lena Voss's team?",
        'desk_count(office=office_of(team=team_of(employee="Lena Voss")))\n',
    ),
    (
        f"{RESULTS_HEADING}\ndesk_count(...) -> 14\n\n{CONTINUE_NOTE}",
        f"{ANSWER_LABEL} Their office has 14 desks.",
    ),
    (f"{REQUEST_LABEL} How big is the Leeds office, in square metres?", NO_CALL),
    (
        f"{_GARDEN_FUNCTIONS}\n\n{REQUEST_LABEL} Give the beans and peas 4 and 1.5 litres. "
        "Also order leek and kale seeds, at 5% off.",
        'water_bed(crop="beans", litres=4)\nwater_bed(crop="peas", litres=1.5)\n'
        'order_seeds(crops=["leek", "kale"], discount=0.05)\n',
    ),
    (f"{REQUEST_LABEL} トマトに水をやって", 'ask_user(question="何リットルですか？")'),
]

_RELEVANCE_EXAMPLES = [
    ("find_book(title): Look up a book in the library.", "Middlemarch 있나요?", "Yes"),
    ("train_fare(origin, destination): Get a ticket's price.", "How fast is the train to York?", "No"),
    ("loan_cost(amount, rate): Calculate a loan's yearly cost.", "What would 900 at 4% cost me?", "Yes"),
    ("cylinder_volume(radius, height): Calculate a cylinder's volume.", "Find a pyramid's volume.", "No"),
]
_VALUE_EXAMPLES = [
    ("Water the onions.", "litres", 5, "No"),
    ("Renew it for a fortnight.", "days", 14, "Yes"),
    ("How much is a train to York?", "origin", "London", "No"),
    ("What will the loan cost in euros?", "currency", "EUR", "Yes"),
]


def format_relevance_question(functions: str, request: str) -> str:
    return f"Function: {functions}\n{REQUEST_LABEL} {request}\nDoes the function do what the request asks?"


def format_value_question(request: str, key: str, value: object) -> str:
    return f"{REQUEST_LABEL} {request}\nValue: {key} = {value}\nDoes the request imply this value?"


def format_date_question(request: str, key: str) -> str:
    return f"{REQUEST_LABEL} {request}\nDoes the request say which date to use for {key}?"


def format_specificity_question(key: str, value: str) -> str:
    return f'Is "{value}" a specific {key}?'


PLAN_PREFIX = [SystemMessage(_PLAN_INSTRUCTIONS), *build_turns(_PLAN_EXAMPLES)]
CHECK_PREFIX = [
    SystemMessage("Answer each question with Yes or No."),
    *build_turns((format_value_question(*row[:-1]), row[-1]) for row in _VALUE_EXAMPLES),
    *build_turns((format_relevance_question(*row[:-1]), row[-1]) for row in _RELEVANCE_EXAMPLES),
]
