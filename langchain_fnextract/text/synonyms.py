"""Query expansion from everyday English to common API terms. No entry is specific to one API."""

from functools import cache

from .ranking import split_terms

_STOP_WORDS = """
a about after again all also am an and any anything are as at be been before but by can could did do does don
each ever every everything for from had has have he her here him his how i if in into is it its just let ll m
me my need of on or our over please s she should so some t than that the their them then there these they this
those to us ve want was we were what when where whether which while who whose why will with would yet you your
"""

# Each line has API terms, a colon, and everyday words. Any word of the line finds the API terms.
# An underscore joins the words of a phrase, which other words may separate: "take Ann off".
_THESAURUS = """
list get: what which who when where how show see view display tell_me give_me look_up fetch read retrieve any
search find query: look_for look_up locate lookup
check: whether verify confirm test validate
count statistics: how_many how_much total number stats
create add post insert: make new start open set_up register schedule put save store write build
update edit patch set put: change modify rename fix correct adjust alter make switch mark reschedule replace
update state status: close reopen resolve finish complete done
delete remove: rid drop erase wipe destroy discard trash purge clear
delete remove: kick take_off take_out take_down
remove revoke: take_away withdraw strip unassign kick expel evict
cancel stop: abort halt kill terminate call_off end interrupt
enable activate: turn_on switch_on resume reactivate
disable deactivate suspend: turn_off switch_off shut pause freeze
block ban restrict: mute silence ignore blacklist bar prevent forbid
unblock unban unlock restore: undo recover bring_back
protect restrict lock: prevent forbid stop_from guard secure
assign add grant: give hand delegate put allow
permission access role collaborator: rights allow privilege admin
admin administrator role: owner moderator manager promote
approve review accept: sign_off okay feedback
decline reject dismiss: refuse deny turn_down
run execute trigger dispatch: start launch kick_off invoke
retry rerun: redo again restart repeat
send message post: tell say notify text write
comment reply: say respond answer remark note discuss
copy clone fork: duplicate replicate
move transfer: hand_over relocate migrate
download export: backup dump save
upload import: attach load
publish release deploy: ship launch roll_out
merge: combine join integrate
compare diff: difference versus
refresh sync: reload synchronize
subscribe subscription watch follow: unsubscribe track notify
favorite star: bookmark like
invite invitation: join onboard
login session authenticate: sign_in log_in signin
logout session: sign_out log_out
leave: quit exit
authenticated current me: my mine myself
user member account: who people person someone everyone anyone nobody staff employee colleague
member membership: belong part_of join
profile user: avatar
organization: org company business employer workspace
group team: department squad crew
customer client: buyer shopper
repository: repo codebase
application: app
issue ticket: bug problem defect complaint
task: todo chore
pull request: pr
workflow job run pipeline: ci build
release version tag: edition
label tag: category categorize flag mark
event: meeting appointment
notification alert: unread warning
email: mail inbox
channel chat conversation: room thread
file content document: text attachment
folder directory: dir
image photo screenshot: picture pic snapshot
chart: graph plot diagram visualization
link url: address
location address: place map
log event activity history: happen recent audit
latest: newest last recent current
status state: progress health
payment invoice charge billing: pay bill cost spend owe
refund: money_back reimburse
order: purchase buy bought
product item: goods merchandise
price: cost how_much
usage limit quota: remaining allowance
setting configuration: preference option config
secret credential password: token key
webhook hook: callback
database: db
"""


@cache
def _load_stop_terms() -> frozenset[str]:
    return frozenset(split_terms(_STOP_WORDS))


def expand_query(query: str) -> list[tuple[str | None, frozenset[str]]]:
    """Return each concept of `query`: its term (None for a phrase or a stop word) and its synonyms."""
    terms = dict.fromkeys(split_terms(query))
    synonyms = _load_synonyms()
    concepts = [
        (None if term in _load_stop_terms() else term, synonyms.get((term,), frozenset())) for term in terms
    ]
    for phrase, api_terms in synonyms.items():
        if len(phrase) > 1 and all(term in terms for term in phrase):
            concepts.append((None, api_terms))
    return list(dict.fromkeys(concepts))


@cache
def _load_synonyms() -> dict[tuple[str, ...], frozenset[str]]:
    """Return the API terms for each word or phrase."""
    synonyms: dict[tuple[str, ...], frozenset[str]] = {}
    for line in _THESAURUS.strip().splitlines():
        api_terms = frozenset(split_terms(line.partition(":")[0]))
        for entry in line.split():
            phrase = tuple(split_terms(entry))
            synonyms[phrase] = synonyms.get(phrase, frozenset()) | api_terms
    return synonyms
