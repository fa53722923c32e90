// Package auth keeps the bearer tokens of the server and the console.
//
// A token is a record of a reserved kind, so every instance on a database sees the same ones. Only its hash is stored.
package auth

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/txn"
)

const (
	// Kind is the reserved kind of tokens. A token's ID is its name.
	Kind = record.TokenKind
	// FirstName is the name of the token that Bootstrap makes.
	FirstName = "admin"
	// CacheTime is the longest that another process goes on accepting a revoked token.
	CacheTime = 2 * time.Second

	prefix = "custody_"
)

// Role is what a token may do.
type Role string

// The roles. Each may do what those before it may.
const (
	ReadOnly Role = "read-only" // reads records, mail and metrics
	Server   Role = "server"    // holds and writes records
	Admin    Role = "admin"     // also does what only an operator should
)

var ranks = map[Role]int{ReadOnly: 1, Server: 2, Admin: 3}

// Allows reports whether r may do what takes the role need.
func (r Role) Allows(need Role) bool { return ranks[r] >= max(ranks[need], 1) }

// Identity describes a token.
type Identity struct {
	Name    string    `json:"name"`
	Role    Role      `json:"role"`
	Created time.Time `json:"created"`
}

// ErrBadToken is the answer to a token that is malformed, unknown or revoked.
var ErrBadToken = errors.New("the token is unknown or revoked")

// stored is the one part of a token's record.
type stored struct {
	Identity
	Hash []byte `json:"sha256"` // the secret is 128 random bits, so a slow hash would add nothing
}

// Tokens creates, checks and revokes the tokens of one store.
type Tokens struct {
	core   *core.Core
	runner *txn.Runner
	cache  sync.Map // name to *cached; only names that exist
}

type cached struct {
	stored
	read time.Time
}

// New returns the tokens of a store.
func New(c *core.Core) *Tokens { return &Tokens{core: c, runner: txn.NewRunner(c)} }

var tokenText = regexp.MustCompile(prefix + `[A-Za-z0-9.-]+_\w+`)

// Pasted returns the token in text that a person has pasted, such as a shell's line that sets CUSTODY_TOKEN, or "".
func Pasted(text string) string { return tokenText.FindString(text) }

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9.-]{0,63}$`)

func keyOf(name string) (record.Key, error) {
	if !validName.MatchString(name) {
		return "", fault.New(fault.Invalid, "a token's name is 1 to 64 letters, digits, dots and hyphens, and starts with a letter or a digit; %.64q is not", name)
	}
	return record.NewKey(Kind, name), nil
}

// Create makes a token and returns its secret, which cannot be had again. A name in use is fault.Exists.
func (t *Tokens) Create(ctx context.Context, name string, role Role) (secret string, err error) {
	return t.create(ctx, name, role, record.Head.Exists)
}

// Bootstrap makes the first admin token and returns its secret. It returns "" if the store has ever had a token of that
// name, so of any number of processes one gets the secret, and revoking the token is for good.
func (t *Tokens) Bootstrap(ctx context.Context) (secret string, err error) {
	secret, err = t.create(ctx, FirstName, Admin, func(h record.Head) bool { return h.Version > 0 })
	if fault.CodeOf(err) == fault.Exists {
		return "", nil
	}
	return secret, err
}

func (t *Tokens) create(ctx context.Context, name string, role Role, taken func(record.Head) bool) (string, error) {
	key, err := keyOf(name)
	if err != nil {
		return "", err
	}
	if ranks[role] == 0 {
		return "", fault.New(fault.Invalid, "the role %.64q is none of %s, %s and %s", role, ReadOnly, Server, Admin)
	}
	secret := prefix + name + "_" + rand.Text()
	hash := sha256.Sum256([]byte(secret))
	data, err := json.Marshal(stored{Identity{name, role, time.Now().UTC().Truncate(time.Second)}, hash[:]})
	if err != nil {
		return "", err
	}
	err = t.runner.Do(ctx, "token", func(tx *txn.Tx) error {
		r, err := tx.Record(ctx, key, txn.Create)
		if err != nil {
			return err
		}
		if taken(r.Head) {
			return fault.New(fault.Exists, "there is a token named %q; revoke it or choose another name", name)
		}
		r.Write(0, []record.Part{{Name: record.ValuePart, Data: data}})
		return nil
	})
	if err != nil {
		return "", err
	}
	return secret, nil
}

// Revoke ends a token: here at once, and in other processes within CacheTime. An unknown name is fault.NotFound.
func (t *Tokens) Revoke(ctx context.Context, name string) error {
	key, err := keyOf(name)
	if err != nil {
		return err
	}
	defer t.cache.Delete(name)
	return t.runner.Do(ctx, "token", func(tx *txn.Tx) error {
		r, err := tx.Record(ctx, key, txn.Write)
		if err != nil {
			return err
		}
		if !r.Exists() {
			return fault.New(fault.NotFound, "there is no token named %q", name)
		}
		r.Delete()
		return nil
	})
}

// List returns every token, by name.
func (t *Tokens) List(ctx context.Context) ([]Identity, error) {
	all := []Identity{}
	for r, err := range t.core.Scan(ctx, engine.Range{Prefix: record.NewKey(Kind, ""), Parts: true}) {
		if err != nil {
			return nil, err
		}
		s, err := decode(r)
		if err != nil {
			return nil, err
		}
		all = append(all, s.Identity)
	}
	return all, nil
}

func decode(r record.Record) (s stored, err error) {
	if err = json.Unmarshal(record.PartData(r.Parts, record.ValuePart), &s); err != nil {
		err = fault.Wrap(fault.Database, err, "%s is damaged; revoke it", r.Key)
	}
	return s, err
}

// Check returns whose secret this is, or ErrBadToken. Any other error means that the database could not say.
func (t *Tokens) Check(ctx context.Context, secret string) (Identity, error) {
	rest, ok := strings.CutPrefix(secret, prefix)
	if !ok {
		return Identity{}, ErrBadToken
	}
	name, _, _ := strings.Cut(rest, "_")
	hash := sha256.Sum256([]byte(secret))
	if entry, ok := t.cache.Load(name); ok {
		if c := entry.(*cached); time.Since(c.read) < CacheTime && subtle.ConstantTimeCompare(c.Hash, hash[:]) == 1 {
			return c.Identity, nil
		}
	}
	key, err := keyOf(name)
	if err != nil {
		return Identity{}, ErrBadToken
	}
	c := &cached{read: time.Now()}
	r, err := t.core.Load(ctx, engine.Query{Key: key, Parts: true})
	if err != nil {
		return Identity{}, fmt.Errorf("the token could not be checked: %w", err)
	}
	if !r.Exists() {
		t.cache.Delete(name)
		return Identity{}, ErrBadToken
	}
	if c.stored, err = decode(r); err != nil {
		return Identity{}, err
	}
	t.cache.Store(name, c)
	if subtle.ConstantTimeCompare(c.Hash, hash[:]) != 1 {
		return Identity{}, ErrBadToken
	}
	return c.Identity, nil
}
