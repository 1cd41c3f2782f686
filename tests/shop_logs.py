"""Seeded logs of a made-up shop, in the formats that programs write."""

import random
from datetime import datetime, timedelta
from typing import NamedTuple

STACK_TRACE = [
    "java.net.SocketTimeoutException: Read timed out",
    "\tat shop.Stock.reserve(Stock.java:88)",
    "",
    "\tat shop.Cart.add(Cart.java:41)",
]
FORMATS = {
    "syslog": "{time:%b} {time.day:2} {time:%T} web{host} shop[{pid}]: {message}",
    "rsyslog": "{time:%FT%T.%f}+00:00 web{host} shop[{pid}]: {message}",
    "rfc5424": '<134>1 {time:%FT%T.%f}Z web{host} shop {pid} - [meta@32473 user="{user}"] {message}',
    "logfmt": 'level=info time={time:%FT%T}Z msg="{event}" user={user} session={id} took={took}ms',
    "logrus": 'time="{time:%F %T}" level=info msg="{event}" request_id={id}',
    "common": '{ip} - {user} [{time:%d/%b/%Y:%T} +0000] "{request} HTTP/1.1" {status} {took}',
    "combined": '{ip} - - [{time:%d/%b/%Y:%T} +0000] "{request} HTTP/1.1" {status} {took} "-" "Mozilla/5.0 ({user})"',
    "glog": "I{time:%m%d %T.%f}  {pid} cart.cc:41] [session {id}] {message}",
    "logcat": "{time:%m-%d %T}.123  {pid}  {pid} I Shop: {message}",
    "tomcat": "{time:%d-%b-%Y %T}.123 INFO [session {id}] {message}",
    "level first": "INFO {time:%F %T} [session {id}] {message}",
    "bars": "{time:%F %T}|INFO|session={id}|{message}",
    "application": "{time:%F %T},123 INFO [session {id}] {message}",
}
EVENTS = {
    "connect": ("Connection from {ip} port {port}", "GET /", 200),
    "retry": ("Failed password for {user} from {ip}", "POST /login", 401),
    "login": ("Accepted password for {user} from {ip}", "POST /login", 302),
    "search": ("Search gave {took} results in {took}ms", "GET /search?q={user}", 200),
    "view": ("Showed item {port}, cached since {time:%a %b %d %T %Y}", "GET /items/{port}", 200),
    "add": ("Added item {port} to cart {id}", "POST /cart/{port}", 201),
    "timeout": ("Could not reserve item {port}", "POST /cart/{port}", 504),
    "pay": ("Charged {took}.99 EUR, receipt to {user}@example.org", "POST /pay", 200),
    "logout": ("Session closed for user {user}", "GET /logout", 302),
    "export": ("Exported {took} customers", "GET /admin/export", 200),
}


class Session(NamedTuple):
    start: datetime
    end: datetime
    lines: int
    fault: str | None


def events_of(draw, fault):
    events = ["connect", *["retry"] * (draw.random() < 0.1), "login"]
    for _ in range(draw.randint(1, 3)):
        events += ["search"] * (draw.random() < 0.5) + ["view"] * draw.randint(1, 2)
        events += ["timeout"] * (draw.random() < 0.03) + ["add"] * (draw.random() < 0.5)
    events += ["pay"] * (events[-1] == "add" and draw.random() < 0.7) + ["logout"]
    if fault == "reordered":
        events.insert(-1, events.pop(events.index("login")))
    if fault == "new event":
        events.insert(-1, "export")
    return events


def shop_log(format, day, sessions, seed=0, faults=0):
    """The lines of a day, and its sessions in the order of their starts, which all differ."""
    draw, entries, made = random.Random(seed), [], []
    odd = dict(zip(draw.sample(range(sessions), faults), ["reordered", "new event"] * faults, strict=False))
    for number, second in enumerate(sorted(draw.sample(range(86_000), sessions))):
        start = time = day + timedelta(seconds=second)
        user = "".join(draw.choices("abcdefghijklmnop", k=6))
        own = {"user": user, "pid": 300 + number, "host": number % 3, "id": f"{draw.getrandbits(32):08x}"}
        own["ip"] = f"10.{seed}.{number // 250}.{number % 250}"
        count = 0
        for place, event in enumerate(events_of(draw, odd.get(number))):
            time += timedelta(seconds=draw.randint(0, 20) if place else 0)
            values = own | {"time": time, "event": event, "port": draw.randint(1, 65_000), "took": draw.randint(1, 999)}
            message, request, status = EVENTS[event]
            values |= {"message": message.format(**values), "request": request.format(**values), "status": status}
            has_trace = event == "timeout" and "request" not in FORMATS[format].replace("request_id", "")
            lines = [FORMATS[format].format(**values), *(STACK_TRACE if has_trace else [])]
            entries.append((time, lines))
            count += len(list(filter(None, lines)))
        made.append(Session(start, time, count, odd.get(number)))
    return [line for _, lines in sorted(entries, key=lambda entry: entry[0]) for line in lines], made
