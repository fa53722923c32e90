// Command mutate shows that the torture harness and the model test can fail. It builds Custody without each safeguard
// in turn, from patched copies of its files, and requires that one of them objects. Run it from the module's root.
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

// A judge is a go command that must fail, with output that matches its objection.
type judge struct {
	name      string
	command   string
	arguments []string
	objection *regexp.Regexp
}

func model(engine string) judge {
	return judge{"the model test on " + engine, "test",
		[]string{"./internal/testing/model", "-count=1", "-run=TestCalls/" + engine, "-rapid.checks=3000", "-rapid.shrinktime=2s"},
		regexp.MustCompile(`\[rapid\] failed after \d+ tests`)}
}

// A worker that fails, or a claim that is late, says nothing about the safeguard. The other violations do.
func harness(engine string) judge {
	return judge{"the harness on " + engine, "run",
		[]string{"./internal/testing/torture/run", "-engines=" + engine, "-duration=5m", "-round=4s", "-slack=1m"},
		regexp.MustCompile(`violation: (.*(\(attempt \d+\)|exists \d+ times|gold, and|not linearizable|existed throughout).*)`)}
}

func main() {
	only := flag.String("run", "", "try only the mutants whose name has this in it")
	flag.Parse()
	tried, failed := 0, 0
	for _, m := range mutants {
		if !strings.Contains(m.name, *only) {
			continue
		}
		tried++
		began := time.Now()
		if objection, err := m.try(); err != nil {
			failed++
			fmt.Printf("FAIL    %s: %v\n", m.name, err)
		} else {
			fmt.Printf("caught  %s, by %s in %v\n        %.160s\n", m.name, m.judge.name, time.Since(began).Round(time.Second), objection)
		}
	}
	if fmt.Printf("%d of %d mutants were caught\n", tried-failed, tried); failed > 0 || tried == 0 {
		os.Exit(1)
	}
}

// try returns the judge's objection to the mutant.
func (m mutant) try() (string, error) {
	dir, err := os.MkdirTemp("", "custody-mutant-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(dir)
	overlay, err := m.overlay(dir)
	if err != nil {
		return "", err
	}
	out, err := exec.Command("go", append([]string{m.judge.command, "-overlay=" + overlay}, m.judge.arguments...)...).CombinedOutput()
	if history := regexp.MustCompile(`the history is in (.*)`).FindSubmatch(out); history != nil {
		defer os.Remove(string(history[1]))
	}
	objection := m.judge.objection.Find(out)
	switch {
	case err == nil:
		return "", errors.New("it survived " + m.judge.name)
	case objection == nil:
		return "", fmt.Errorf("%s failed for another reason: %w\n%s", m.judge.name, err, out)
	}
	return string(objection), nil
}

// apply returns the patched text of each file.
func (m mutant) apply(root string) (map[string]string, error) {
	texts := map[string]string{}
	for _, p := range m.patches {
		if texts[p.file] == "" {
			text, err := os.ReadFile(filepath.Join(root, p.file))
			if err != nil {
				return nil, err
			}
			texts[p.file] = string(text)
		}
		if n := strings.Count(texts[p.file], p.old); n != p.count {
			return nil, fmt.Errorf("the patch no longer applies: %s has %q %d times, not %d", p.file, p.old, n, p.count)
		}
		texts[p.file] = strings.ReplaceAll(texts[p.file], p.old, p.new)
	}
	return texts, nil
}

// overlay writes the patched files in dir, and returns the path of the file that tells the go command of them.
func (m mutant) overlay(dir string) (string, error) {
	texts, err := m.apply(".")
	if err != nil {
		return "", err
	}
	copies := map[string]string{}
	for file, text := range texts {
		copies[file] = filepath.Join(dir, fmt.Sprint(len(copies), ".go"))
		if err := os.WriteFile(copies[file], []byte(text), 0o600); err != nil {
			return "", err
		}
	}
	path := filepath.Join(dir, "overlay.json")
	data, err := json.Marshal(map[string]map[string]string{"Replace": copies})
	return path, errors.Join(err, os.WriteFile(path, data, 0o600))
}
