package sqlite

import (
	"context"
	"encoding/json"

	"github.com/ncruces/go-sqlite3"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/record"
)

// Apply never reports Locked: the one writer waits for the whole file.
func (s *store) Apply(ctx context.Context, b engine.Batch) ([]engine.Verdict, error) {
	var verdicts []engine.Verdict
	err := s.writer.write(ctx, inOrder, durable, func(c *conn) (err error) {
		verdicts, err = c.apply(b)
		return err
	})
	if err != nil {
		return nil, err
	}
	return verdicts, nil
}

func (c *conn) apply(b engine.Batch) ([]engine.Verdict, error) {
	verdicts := make([]engine.Verdict, len(b.Groups))
	refused := []int{}
	for i := range b.Groups {
		applied, err := c.applyGroup(&b.Groups[i])
		if err != nil {
			return nil, err
		}
		if !applied {
			verdicts[i] = engine.Stale
			refused = append(refused, i)
		}
	}
	receipt, err := json.Marshal(refused)
	if err != nil {
		return nil, err
	}
	advanced, err := c.query(`UPDATE custody_lanes SET seq = ?1, refused = ?2 WHERE id = ?3 AND bucket = ?4 AND seq < ?1 AND definitions <= ?5`).
		int(b.Seq).text(string(receipt)).lane(b.Lane).int(b.Definitions()).change()
	if err == nil && !advanced {
		err = c.whyFenced(&b)
	}
	return verdicts, err
}

func (c *conn) applyGroup(g *engine.Group) (applied bool, err error) {
	// A lone change to a stored head is checked by its own UPDATE.
	if len(g.Ops) == 1 && len(g.Alerts) == 0 && g.Log == nil {
		if op := &g.Ops[0]; op.Version != 0 && (op.Mode == engine.Save || op.Mode == engine.Write) {
			return c.change(op)
		}
	}
	for i := range g.Ops {
		op := &g.Ops[i]
		if h, err := c.head(op.Key); err != nil || h.Version != op.Version || h.Token != op.Token {
			return false, err
		}
	}
	for _, a := range g.Alerts {
		err := c.query(`INSERT OR IGNORE INTO custody_signals (holder, id, key, bucket, token, reason, format)
			SELECT holder, ?, key, bucket, token, ?, `+engine.FormatSQL+` FROM custody_heads WHERE key = ? AND bucket = ? AND holder <> 0`).
			int(a.ID, int64(a.Reason)).key(a.Key).exec()
		if err != nil {
			return false, err
		}
	}
	for i := range g.Ops {
		if _, err := c.change(&g.Ops[i]); err != nil {
			return false, err
		}
	}
	return true, c.note(g.Log)
}

// change carries out op. It reports false, having done nothing, if op updates a head that fails its condition.
//
// OR FAIL spares SQLite a journal for each statement; any failure rolls the whole transaction back.
func (c *conn) change(op *engine.Op) (changed bool, err error) {
	next := &op.Next
	switch {
	case op.Mode == engine.Check:
		return true, c.changeEntries(op)
	case op.Mode == engine.Purge:
		if err := c.query(`DELETE FROM custody_heads WHERE key = ? AND bucket = ?`).key(op.Key).exec(); err != nil {
			return false, err
		}
		if err := c.keep(op.Key, op.Keep); err != nil {
			return false, err
		}
		return true, c.removeParts(op.Key)
	case op.Version == 0:
		changed, err = c.query(`INSERT OR FAIL INTO custody_heads (version, token, holder, changed, schema, deleted, born, point, logged, save_id, key, bucket)
			VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`).head(next).key(op.Key).change()
	case op.Mode == engine.Save: // leaves the holder, and so its index, alone
		changed, err = c.query(`UPDATE OR FAIL custody_heads SET version = ?, changed = ?, schema = ?, point = ?, logged = ?, save_id = ?
			WHERE key = ? AND bucket = ? AND version = ? AND token = ?`).
			int(next.Version, next.Changed, int64(next.Schema), next.Point, bit(next.Logged), next.SaveID).key(op.Key).int(op.Version, op.Token).change()
	default:
		changed, err = c.query(`UPDATE OR FAIL custody_heads SET version = ?, token = ?, holder = ?, changed = ?, schema = ?, deleted = ?, born = ?,
			point = ?, logged = ?, save_id = ? WHERE key = ? AND bucket = ? AND version = ? AND token = ?`).
			head(next).key(op.Key).int(op.Version, op.Token).change()
	}
	if !changed {
		return false, err
	}
	if err := c.changeEntries(op); err != nil {
		return false, err
	}
	if err := c.keep(op.Key, op.Keep); err != nil {
		return false, err
	}
	if next.Deleted {
		return true, c.removeParts(op.Key)
	}
	for i := range op.Parts {
		if err := c.putPart(op.Key, &op.Parts[i]); err != nil {
			return false, err
		}
	}
	return true, nil
}

func (c *conn) putPart(k record.Key, p *record.Part) error {
	if p.Data == nil {
		return c.query(`DELETE FROM custody_parts WHERE key = ? AND bucket = ? AND name = ?`).key(k).text(p.Name).exec()
	}
	if p.Stored {
		changed, err := c.query(`UPDATE OR FAIL custody_parts SET data = ? WHERE key = ? AND bucket = ? AND name = ?`).
			blob(p.Data).key(k).text(p.Name).change()
		if changed || err != nil {
			return err
		}
	}
	return c.query(`INSERT OR FAIL INTO custody_parts (data, key, bucket, name) VALUES (?, ?, ?, ?)
		ON CONFLICT DO UPDATE SET data = excluded.data`).blob(p.Data).key(k).text(p.Name).exec()
}

func (c *conn) removeParts(k record.Key) error {
	return c.query(`DELETE FROM custody_parts WHERE key = ?`).text(string(k)).exec()
}

func (q query) head(h *record.Head) query {
	return q.int(h.Version, h.Token, h.Holder, h.Changed, int64(h.Schema), bit(h.Deleted), h.Born, h.Point, bit(h.Logged), h.SaveID)
}

func (q query) lane(l engine.Lane) query { return q.int(l.ID, int64(l.Bucket)) }

func (s *store) OpenLane(ctx context.Context, lane engine.Lane, holder int64) error {
	return s.writer.repeatable(ctx, inOrder, durable, func(c *conn) error {
		return c.query(`INSERT OR IGNORE INTO custody_lanes (id, bucket, holder, seq, format, definitions)
			VALUES (?, ?, ?, 0, ` + engine.FormatSQL + `, ` + storedDefinitions + `)`).
			lane(lane).int(holder).exec()
	})
}

func (s *store) Resolve(ctx context.Context, lane engine.Lane, seq int64) (committed bool, refused []int, err error) {
	var receipt []byte
	err = s.writer.repeatable(ctx, inOrder, durable, func(c *conn) error {
		err := c.query(`UPDATE custody_lanes SET seq = ?1, refused = NULL WHERE id = ?2 AND bucket = ?3 AND seq < ?1`).
			int(seq).lane(lane).exec()
		if err != nil {
			return err
		}
		found, err := c.query(`SELECT refused FROM custody_lanes WHERE id = ? AND bucket = ? AND seq = ?`).
			lane(lane).int(seq).row(func(s *sqlite3.Stmt) { receipt = s.ColumnBlob(0, nil) })
		if err == nil && !found {
			err = engine.ErrFenced
		}
		return err
	})
	if err != nil || receipt == nil {
		return false, nil, err
	}
	if err := json.Unmarshal(receipt, &refused); err != nil {
		return false, nil, failure(ctx, err)
	}
	return true, refused, nil
}
