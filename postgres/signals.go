package postgres

import (
	"context"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

const channel = "custody"

var withoutFlush = setting{"synchronous_commit", "'off'"}.local()

func notify(topics ...int64) statement {
	return statement{
		sql:  "SELECT pg_notify('" + channel + "', topic::text) FROM unnest($1::int8[]) topic",
		args: [][]byte{int8sArg(topics)},
	}
}

func post(sig engine.Signal) statement {
	return statement{
		sql: `INSERT INTO custody_signals (holder, id, token, bucket, reason, key, format)
			VALUES ($1::int8, $2::int8, $3::int8, $4::int2, $5::int2, $6::text, ` + engine.FormatSQL + `) ON CONFLICT DO NOTHING`,
		args: [][]byte{int8Arg(sig.Holder), int8Arg(sig.ID), int8Arg(sig.Token),
			int2Arg(sig.Key.Bucket()), int2Arg(int16(sig.Reason)), textArg(sig.Key)},
	}
}

func (s *store) Post(ctx context.Context, sig engine.Signal) error {
	return s.signals.write(ctx, withoutFlush, post(sig), notify(sig.Holder))
}

func pollSQL(schema schemaName) string {
	return "SELECT id, key, token, reason FROM " + schema.identifier + ".custody_signals WHERE holder = $1::int8 LIMIT $2::int8"
}

func (s *store) Signals(ctx context.Context, holder int64, limit int) ([]engine.Signal, error) {
	var signals []engine.Signal
	err := s.signals.bareRead(ctx, statement{
		sql:  s.pollSQL,
		args: [][]byte{int8Arg(holder), int8Arg(int64(max(limit, 0)))},
		each: func(r row) {
			signals = append(signals, engine.Signal{
				ID: r.int8(0), Holder: holder, Key: record.Key(r[1]), Token: r.int8(2), Reason: engine.Reason(r.int2(3)),
			})
		},
	})
	if err != nil {
		return nil, err
	}
	return signals, nil
}

func (s *store) Dismiss(ctx context.Context, signals []engine.Signal) error {
	if len(signals) == 0 {
		return nil
	}
	var holders, ids, keys array
	for _, sig := range signals {
		holders.int8(sig.Holder)
		ids.int8(sig.ID)
		keys.text(string(sig.Key))
	}
	return s.signals.write(ctx, withoutFlush, statement{
		sql: `DELETE FROM custody_signals s
			USING (SELECT unnest($1::int8[]) AS holder, unnest($2::int8[]) AS id, unnest($3::text[]) AS key) w
			WHERE s.holder = ANY (ARRAY[w.holder]) AND s.id = w.id AND s.key = w.key`,
		args: args(&holders, &ids, &keys),
	})
}

func (s *store) Notify(ctx context.Context, topics []int64) error {
	if len(topics) == 0 {
		return nil
	}
	return s.signals.write(ctx, withoutFlush, notify(topics...))
}

// Listen hears nothing through a pooler, where polling has to do.
func (s *store) Listen(ctx context.Context, wake func(topic int64)) error {
	listening, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(s.closing, stop)()
	err := s.line.listen(listening, wake)
	if s.closing.Err() != nil {
		return fault.Closed()
	}
	return failure(ctx, err)
}
