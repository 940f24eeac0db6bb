import json


def test_remember_recall_and_forget(daemon):
    def out(*arguments, **options):
        return daemon.command(*arguments, **options).stdout

    id = out("remember", "@alice", "Prefers [b]tea", "--category", "drink", "--tag", "t").strip()
    out(
        "remember",
        "@alice",
        "-",
        "--sensitive",
        "--tag",
        "tea",
        "--expires-in",
        "2d",
        input="Tea tin: quokka\n",
    )
    listed = out("recall", "@alice", "which tea?")
    assert all(word in listed for word in (id, "drink", "Prefers [b]tea", "[sensitive]"))
    assert "quokka" not in listed
    assert "quokka" in out("recall", "@alice", "UOKK", "--contains", "--sensitive")
    assert out("forget", "@alice", id) == "Forgotten.\n"
    assert "no such record" in daemon.command("forget", "@alice", id, status=1).stderr
    daemon.command("remember", "@alice", "--body", "{", status=2)
    daemon.let_pass(3 * 86400)
    assert out("records", "expire") == "Deleted 1 record in 1 store.\n"


def test_records_are_listed_changed_and_configured(daemon, store):
    def records(*arguments, **options):
        return daemon.command("records", *arguments, **options)

    store.facts.add("tea", id="a")
    assert "revision 2" in records("update", "@alice", "a", "coffee", "--revision", 1).stdout
    assert "revision 3" in records("revert", "@alice", "a", 1).stdout
    assert "coffee" in records("revisions", "@alice", "a").stdout
    assert "tea" in records("@alice").stdout
    assert "50%" in records("configure", "@alice", "--bound", "fact", 2, "--no-read").stdout
    assert "read switch" in records("ls", "@alice").stderr
    assert json.loads(records("stats", "@alice", "--json").stdout)["read"] is False
    assert records("clear", "@alice", "fact", "--yes").stdout == "Deleted 1 record.\n"


def test_show_gives_zeros_and_leaves_out_what_is_unset(daemon, store):
    id = store.predictions.add(False, target_tick=0, uncertainty=0.0).id
    store.predictions.settle(id, [], error=0.0)
    shown = daemon.command("records", "show", "@alice", id).stdout
    fields = {line.split()[0].rstrip(":") for line in shown.splitlines()}
    assert fields >= {"body", "target_tick", "uncertainty", "actual", "error"}
    assert not fields & {"tick", "text", "tags", "sensitive", "reads"}
