"""Steps that the scoreboard's tests share. `page` is a Playwright page."""

from rig import until

PAUSED = "rate=1&paused=true"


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


def edit_views(page, edit):
    """Pass each real answer of `/view` through `edit`, for states that are slow to arrange."""

    def handle(route):
        view = route.fetch().json()
        edit(view)
        route.fulfill(json=view)

    page.route("**/view*", handle)


def finish(web, name, lines):
    assert web.submit(name, lines)[0] == 202
    return web.result(name)
