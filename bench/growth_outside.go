package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// outsideTasks are those through the server, the console and the command line. Each answer must hold the expected text.
func (f *farm) outsideTasks(ctx context.Context) ([]task, error) {
	at, err := serve(ctx, f.site)
	if err != nil {
		return nil, err
	}
	program, err := f.site.command(ctx)
	if err != nil {
		return nil, err
	}
	jar, _ := cookiejar.New(nil) // only options can be wrong
	browser := &http.Client{Jar: jar}
	fetch := func(ctx context.Context, method, path, sort, body, want string) error {
		r, err := http.NewRequestWithContext(ctx, method, at.URL+path, strings.NewReader(body))
		if err != nil {
			return err
		}
		r.Header = http.Header{"Authorization": {"Bearer " + at.Token}, "Content-Type": {sort}}
		reply, err := browser.Do(r)
		if err != nil {
			return err
		}
		defer reply.Body.Close()
		text, err := io.ReadAll(reply.Body)
		if err == nil && reply.StatusCode != http.StatusOK {
			err = fmt.Errorf("status %d", reply.StatusCode)
		}
		return holds(text, want, err)
	}
	call := func(what, method, request, want string) task {
		return task{what: "Server: " + what, run: func(ctx context.Context) error {
			return fetch(ctx, http.MethodPost, "/custody.v1."+method, "application/json", request, want)
		}}
	}
	page := func(what, path, want string) task {
		return task{what: "Console: " + what, run: func(ctx context.Context) error { return fetch(ctx, http.MethodGet, path, "", "", want) }}
	}
	command := func(what, want string, changes bool, args ...string) task {
		return task{"Command: " + what, func(ctx context.Context) error {
			text, err := exec.CommandContext(ctx, program, append(args, "--db", f.site.url)...).CombinedOutput()
			return holds(text, want, err)
		}, changes}
	}
	first, partner, before := f.ids[0], f.ids[1], f.before.UTC().Format(time.RFC3339Nano)
	who, query := `"kind":"player","id":"`+first+`"`, `"query":{"kind":"player","index":"coins","descending":true}`
	record, export := "kind=player&id="+first, filepath.Join(f.site.dir, f.site.schema+".jsonl")
	return []task{
		call("top 100", "CustodyService/Find", "{"+query+`,"limit":100}`, "Barn"),
		call("rank", "CustodyService/Rank", "{"+query+`,"id":"`+first+`"}`, "rank"),
		call("history", "HistoryService/ListPoints", "{"+who+"}", "version"),
		call("a page of the log", "HistoryService/ListLog", `{"limit":100}`, "subsidy"),
		page("find a name", "/records?q="+url.QueryEscape("åsa 1"), partner),
		page("find a part of an ID", "/records?q="+partner[2:], partner),
		page("timeline", "/record/timeline?"+record, partner),
		page("chain of owners", "/asset?name=beast/0-0", partner),
		page("economy", "/economy", "coins"),
		page("plan a rollback", "/rollback?"+record+"&to="+url.QueryEscape(before), partner),
		command("find", partner, false, "find", "player", "beasts", "0-0"),
		command("history", "Barn", false, "history", "player", first),
		command("chain of owners", partner, false, "log", "--asset", "beast/0-0"),
		command("economy", "subsidy", false, "economy", "--since", "1h"),
		command("duplicates", "", false, "index", "duplicates", "player", "beasts"),
		command("check", "sound", false, "check"),
		command("export", "", true, "export", "-o", export),
		command("import, all there already", "Skipped", true, "import", export),
		command("send a letter", "Sent", true, "mail", "send", "player", first, "gifts", `"a goose"`),
		command("roll back one", "", true, "rollback", "player", first, "--to", before, "--yes"),
		command("plan a rollback of all", "", false, "rollback", "--all", "--to", before, "--dry-run", "--force"),
	}, fetch(ctx, http.MethodPost, "/login", "application/x-www-form-urlencoded", "token="+url.QueryEscape(at.Token), "")
}

func holds(text []byte, want string, err error) error {
	if err == nil && !strings.Contains(string(text), want) {
		err = fmt.Errorf("the answer lacks %q", want)
	}
	if err != nil {
		return fmt.Errorf("%w: %.500s", err, text)
	}
	return nil
}
