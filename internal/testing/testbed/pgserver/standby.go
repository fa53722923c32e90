package pgserver

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// Standby starts a streaming, readable copy of s and returns once it is
// attached. With sync, s from then on acknowledges a commit only after the
// standby has flushed it, and so blocks writers while the standby is down.
//
// To lose commits in a failover, crash an asynchronous standby, write to s,
// crash s, and then restart and promote the standby.
func (s *Server) Standby(ctx context.Context, sync bool) (*Server, error) {
	name := fmt.Sprintf("standby_%d_%d", s.port, s.name.Add(1))
	primary := s.URL("postgres") + "&application_name=" + name
	standby, err := create(ctx, s.bin, s.password, func(c *Server) error {
		err := c.run(ctx, "pg_basebackup", "--pgdata=data", "--dbname="+primary,
			"--checkpoint=fast", "--no-sync", "--no-manifest", "--create-slot", "--slot="+name)
		if err != nil {
			return err
		}
		// Replacing the copied file also sheds the primary's synchronous_standby_names.
		conf := confText(map[string]string{"primary_conninfo": primary, "primary_slot_name": name})
		return errors.Join(c.dir.write("data/postgresql.auto.conf", conf), c.dir.write("data/standby.signal", ""))
	})
	if err != nil {
		return nil, err
	}
	if err := s.attach(ctx, name, sync); err != nil {
		return nil, errors.Join(err, standby.Close())
	}
	return standby, nil
}

func (s *Server) attach(ctx context.Context, name string, sync bool) error {
	state := "async"
	if sync {
		state = "sync"
		err := s.exec(ctx, "ALTER SYSTEM SET synchronous_standby_names = "+name, "SELECT pg_reload_conf()")
		if err != nil {
			return err
		}
	}
	err := s.await(ctx, `SELECT EXISTS (SELECT FROM pg_stat_replication
		WHERE application_name = '`+name+`' AND state = 'streaming' AND sync_state = '`+state+`')`)
	if err != nil || !sync {
		return err
	}
	// The checkpointer tells backends that they must wait, and a
	// checkpoint makes sure that it has read the setting.
	return s.exec(ctx, "CHECKPOINT")
}

// Promote makes a standby a primary and returns once it accepts writes.
func (s *Server) Promote(ctx context.Context) error {
	if err := s.exec(ctx, "SELECT pg_promote(wait => false)"); err != nil {
		return err
	}
	return s.await(ctx, "SELECT NOT pg_is_in_recovery()")
}

// await repeats a query until it returns true.
func (s *Server) await(ctx context.Context, query string) error {
	return s.admin(ctx, func(conn *pgx.Conn) error {
		return poll(ctx, func() (ok bool, err error) {
			err = conn.QueryRow(ctx, query).Scan(&ok)
			return ok, err
		})
	})
}
