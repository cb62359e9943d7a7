"""Steps that the scoreboard's tests share. `page` is a Playwright page."""

from rig import free_port, is_listening, need, until

PAUSED = "rate=1&paused=true"
# Whether the middle of the top and of the bottom edge are on the screen, with nothing over them.
IS_IN_SIGHT = """node => {
    const { left, width, top, bottom } = node.getBoundingClientRect();
    const onTop = [top + 1, bottom - 1].map((y) => document.elementFromPoint(left + width / 2, y));
    return onTop.every((each) => node.contains(each));
}"""


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def answer(page, target, accept):
    """Click `target`, answer the question that follows, and return the question."""
    with page.expect_event("dialog") as asked:
        page.once("dialog", lambda dialog: dialog.accept() if accept else dialog.dismiss())
        target.click()
    return asked.value.message


def hold(page, pattern):
    """Hold back matching requests. They gather in the returned list, to be continued by hand."""
    held = []
    page.route(pattern, lambda route: held.append(route))
    return held


def wait(page, condition):
    """Like `until`, but Playwright's handlers keep running meanwhile."""
    return until(lambda: page.wait_for_timeout(0) or condition())


def poll_again(page):
    """Wait until the page has drawn a view that the server made after this call."""
    for _ in range(4):  # one may be under way, and the server keeps each for a moment
        with page.expect_response("**/view*"):
            pass


def edit_views(page, edit):
    """Pass each real answer of `/view` through `edit`, for states that are slow to arrange."""

    def handle(route):
        response = route.fetch()
        edit(view := response.json())
        route.fulfill(json=view, headers={"X-Server-Time": response.headers["x-server-time"]})

    page.route("**/view*", handle)


def behind_nginx(rig, web, directives=""):
    """Start nginx in front of `web`, and return its host and port. The one user is ann:secret."""
    port, paths = free_port(), ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
    config = f"""
        daemon off; master_process off; pid {rig.folder}/pid; error_log stderr; events {{}}
        http {{
            access_log off;
            auth_basic_user_file {rig.file("ann:{PLAIN}secret")};
            {"".join(f"{each}_temp_path {rig.folder}/{each};" for each in paths)}
            server {{
                listen 127.0.0.1:{port};
                location / {{ proxy_pass {web.url}; {directives} }}
            }}
        }}
    """
    rig.start(need("nginx"), "-e", "stderr", "-c", rig.file(config, ".conf"))
    until(lambda: is_listening(port))
    return f"localhost:{port}"


def overlap(one, other):
    """Whether two bounding boxes share any point."""
    return all(
        one[start] < other[start] + other[size] and other[start] < one[start] + one[size]
        for start, size in [("x", "width"), ("y", "height")]
    )


def finish(web, name, lines):
    assert web.submit(name, lines, "rate=max&replace=true")[0] == 202
    return web.result(name)
