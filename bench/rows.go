package main

import (
	"fmt"
	"regexp"
	"slices"
)

func rows() []row {
	return append([]row{
		{name: "fleet", title: "50 servers autosave 100 players each", study: fleet{servers: 50}.study},
		saveRow("save-512", "Update and Save of a 1 KB part, 512 writers", usual, 512, target{8, 12}, target{2.5, 4}),
		saveRow("save-64", "The same, 64 writers", usual, 64, target{5, 8}, target{}),
		saveRow("save-1", "The same, 1 writer", usual, 1, target{1, 1.4}, target{}),
		saveRow("save-300b", "Update and Save of a 300 B record, 512 writers", tiny, 512, target{}, target{}),
		saveRow("save-500kb", "Update and Save of a 1 KB part of 500 KB, 64 writers", hoarder, 64, target{}, target{}),
		{
			name: "save-field", title: "The same, through a Field", unit: "saves",
			custody: fieldSave, baselines: []baseline{{"versioned", versionedSave(hoarder, 64), target{2, 3}}},
		},
		saveRow("save-maps", "Update and Save of a record of maps and strings, 512 writers", loose, 512, target{}, target{}),
		{
			name: "trade", title: "Logged two-player trade, 256 writers", unit: "trades", custody: custodyTrade,
			baselines: []baseline{{"locked with a ledger row", loggedTrade, target{4, 8}}, {"locked", lockedTrade, target{}}},
		},
		guardRow(),
		{name: "indexes", title: "Indexes of a million records", long: true, study: indexes},
		historyRow("history-save", "Update and Save of a 1 KB part with history, 512 writers", "saves", custodySave(usual, 512), 0.9),
		historyRow("history-trade", "Two-player trade with history, 256 writers", "trades", custodyTrade, 0.6),
		{
			name: "login", title: "Login, one change and logout, 256 at once", unit: "visits",
			custody: custodyLogin, baselines: []baseline{{"locked", lockedLogin, target{2, 4}}},
		},
		{
			name: "flush", title: "Flush of 10,000 sessions, one part changed in each", unit: "saves",
			custody: custodyFlushAlone, baselines: []baseline{{"batched", batchedFlush, target{0.9, 1.2}}},
		},
		{
			name: "update-flush", title: "The same, with the 10,000 updates", unit: "saves",
			custody: custodyFlush, baselines: []baseline{{"batched", batchedFlush, target{}}},
		},
		{
			name: "hot", title: "One hot guild record, 64 writers on 4 stores", unit: "edits", fair: true,
			custody: custodyHot, baselines: []baseline{{"versioned with retries", versionedHot, target{2, 10}}},
		},
		{
			name: "handoff", title: "Handoff between idle servers", unit: "handoffs", byLatency: true,
			custody: custodyHandoff, baselines: []baseline{{"a lone save", custodySave(usual, 1), target{20, 8}}},
		},
		{
			name: "update", title: "Update of one small field", unit: "calls",
			custody: custodyUpdate(earner), baselines: []baseline{{"json.Marshal", marshalWhole, target{2, 5}}},
		},
		itemsRow("update-union", "Update of one of 100 items in a union", unionBag),
		itemsRow("update-proto", "Update of one of 100 protobuf items", protoBag),
		fieldRow(),
		{
			name: "sqlite", title: "Update and Save on SQLite, 512 writers", unit: "saves",
			custody: custodySQLite, baselines: []baseline{{"a transaction per save", plainSQLite, target{4, 8}}},
		},

		{
			name: "create", title: "Create a character, 64 writers", unit: "records",
			custody: custodyCreate, baselines: []baseline{{"plain SQL", plainCreate, target{}}},
		},
		{
			name: "get", title: "Get a character, 64 readers", unit: "records",
			custody: custodyGet, baselines: []baseline{{"plain SQL", plainGet, target{}}},
		},
		{
			name: "list", title: "List 1,000 characters", unit: "records",
			custody: custodyList, baselines: []baseline{{"plain SQL", plainList, target{}}},
		},

		bulkRow("bulk", "Fenced bulk save of 10,000 rows, one for each character", 10_000, 1),
		bulkRow("bulk-10", "Fenced bulk save of 10,000 rows, ten for each character", 1_000, 10),

		{name: "mail-send", title: "Debit and send a letter, 256 writers", unit: "letters", custody: mailSend},
		{name: "mail-take", title: "Take a letter and credit it, 256 writers", unit: "letters", custody: mailTake},
		{name: "mail-page", title: "List 100,000 letters while 64 writers save", unit: "letters", custody: mailPage},
		besideRow("mail-page-others", "64 writers save while 100,000 letters are listed", savesBesidePaging),
		{name: "once-first", title: "A purchase under a new Once key, 256 writers", unit: "calls", custody: onceFirst},
		{name: "once-repeat", title: "A repeat of that purchase, 256 writers", unit: "calls", custody: onceRepeat},
		{name: "migrate", title: "Migrate a kind of 2,000 characters", unit: "records", custody: migrateKind},
		{name: "recovery", title: "From the end of an outage until 2,000 sessions are saved", unit: "saves", custody: recovery},

		{
			name: "net-save", title: "Through custody serve: one save for each call, 512 callers", unit: "saves",
			custody: remoteSave, baselines: []baseline{{"locked, in process", lockedSave(usual, 512), target{2, 4}}},
		},
		{
			name: "net-autosave", title: "Through custody serve: batched saves of 10,000 sessions", unit: "saves",
			custody: remoteFlush, baselines: []baseline{{"the library", custodyFlush, target{floor: 0.6}}},
		},

		{name: "distance", title: "A lone save with 1 ms added each way", study: distance},
		besideRow("isolation-large", "64 writers save beside a 16 MiB record that is rewritten each round", savesBesideLarge),
		besideRow("isolation-lock", "64 writers save while another record is locked for five rounds", savesBesideLock,
			baseline{"an open transaction, no lock", savesBesideIdleTx, target{floor: 0.75}}),
		{name: "history-disk", title: "The disk that four weeks of history take (long)", long: true, study: historyDisk},
		{name: "fleet-500", title: "500 servers autosave 100 players each through PgBouncer (long)", long: true, study: fleet{500, true}.study},
		{name: "growth", title: "Each feature on 1,000 players, and on 100,000 (long)", long: true, study: growth},
		{name: "scale", title: "100,000 sessions, a fifth changing in each autosave period (long)", long: true, study: scale},
		{name: "endurance", title: "From empty to a million small records in 600 rounds' time (long)", long: true, study: endurance},
	}, clientRows()...)
}

func saveRow[T any](name, title string, sh shape[T], writers int, locked, versioned target) row {
	return row{name: name, title: title, unit: "saves", custody: custodySave(sh, writers), baselines: []baseline{
		{"locked", lockedSave(sh, writers), locked},
		{"versioned", versionedSave(sh, writers), versioned},
		{"GORM, version checked", gormSave(sh, writers), target{}},
	}}
}

func bulkRow(name, title string, characters, slots int) row {
	b := bulk{characters, slots}
	return row{name: name, title: title, unit: "rows", custody: b.custody, baselines: []baseline{
		{"GORM's batched upsert", b.gorm, target{}},
		{"a transaction per character", b.perCharacter, target{floor: 10}},
		{"batched", b.batched, target{floor: 0.8}},
	}}
}

func besideRow(name, title string, disturbed setup, more ...baseline) row {
	return row{name: name, title: title, unit: "saves", custody: disturbed,
		baselines: append([]baseline{{"undisturbed", custodySave(usual, bystanders), target{}}}, more...)}
}

// choose returns the rows whose whole name matches pattern, or the short ones if it is empty.
func choose(pattern string) ([]row, error) {
	match, err := regexp.Compile("^(?:" + pattern + ")$")
	if err != nil {
		return nil, fmt.Errorf("-rows: %w", err)
	}
	chosen := slices.DeleteFunc(rows(), func(r row) bool {
		if pattern == "" {
			return r.long
		}
		return !match.MatchString(r.name)
	})
	if len(chosen) == 0 {
		return nil, fmt.Errorf("-rows %q matches the whole name of no row; -list prints them", pattern)
	}
	return chosen, nil
}
