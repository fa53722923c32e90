package torture

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/record"
)

// found creates the records and the vaults.
func (l *local) found(ctx context.Context, crowd []string) error {
	all := slices.Concat(records, crowd)
	claimed, interval := slices.Concat(players, crowd), 200*time.Millisecond // so that intervals end within a round
	if len(crowd) > 0 {
		interval *= 25 // or else nearly every save of the crowd would end one
	}
	l.founded = len(all)
	err := l.store.Write(ctx, func(ctx context.Context, q custody.Querier) error {
		_, err := q.ExecContext(ctx, `CREATE TABLE torture_vaults (id text PRIMARY KEY, stamp bigint NOT NULL, gold bigint NOT NULL)`)
		for i := 0; err == nil && i < len(claimed); i++ {
			_, err = q.ExecContext(ctx, `INSERT INTO torture_vaults VALUES ($1, 0, 0)`, vaultOf(claimed[i]))
		}
		return err
	})
	if err == nil {
		err = l.store.SetHistorySettings(ctx, custody.HistorySettings{Interval: interval})
	}
	for i := 0; err == nil && i < len(all); i++ {
		a := account{Purse: startingGold}
		for n := range itemsEach {
			a.Bag = append(a.Bag, int64(i*itemsEach+n))
		}
		_, err = l.accounts.Create(ctx, all[i], a)
	}
	return err
}

// audit reads the whole economy in one statement, straight from the tables, so it does not rely on how Custody loads.
func (l *local) audit(ctx context.Context) (w world, err error) {
	const query = `SELECT key, name, data, 0, 0 FROM custody_parts WHERE key > $1 AND key < $2 OR key > $3 AND key < $4 AND key LIKE '%:` + kindName + `/%'
		UNION ALL SELECT id, '', NULL, stamp, gold FROM torture_vaults`
	accounts, letters := record.NewKey(kindName, ""), record.NewKey(record.MailKind, "")
	err = l.store.Read(ctx, func(ctx context.Context, q custody.Querier) error {
		w = world{accounts: map[string]*account{}}
		rows, err := q.QueryContext(ctx, query, string(accounts), string(accounts.End()), string(letters), string(letters.End()))
		if err != nil {
			return err
		}
		defer rows.Close()
		for rows.Next() {
			var key, part string
			var data []byte
			var a account
			if err := rows.Scan(&key, &part, &data, &a.Stamp, &a.Purse); err != nil {
				return err
			}
			id, isRecord := strings.CutPrefix(key, string(accounts))
			switch {
			case isRecord:
				if w.accounts[id] == nil {
					w.accounts[id] = &a
				}
				err = w.accounts[id].setPart(part, data)
			case part == "":
				w.accounts[id] = &a
			default:
				w.letters, err = append(w.letters, &a), json.Unmarshal(data, &a)
			}
			if err != nil {
				return violation("part %s of %s is damaged: %v", part, key, err)
			}
		}
		return rows.Err()
	}, custody.ReadCommitted())
	if err != nil {
		return w, err
	}
	return w, w.balance(l.founded)
}
