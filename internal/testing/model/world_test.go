package model

import (
	"maps"
	"slices"

	"github.com/custody/custody"
)

// world is the model: what should be stored, and what each session should have in memory.
// Sessions are named by the token of their claim.
type world struct {
	records  map[string]entry
	sessions map[int]session
	letters  []letter // oldest first
	numbers  *int     // the source of tokens and revisions, shared with every copy
}

type entry struct {
	exists   bool
	value    value
	revision int // new with every change
	token    int // new with every claim, and every write by someone who is not the holder
	held     bool
}

type session struct {
	server *server
	id     string
	value  value
	dirty  bool
	ended  error // ErrReleased or ErrHandedOff. A session that is neither ended nor current is lost, known to it or not.
}

type letter struct {
	to    string
	value int
}

func (w world) clone() world {
	return world{maps.Clone(w.records), maps.Clone(w.sessions), slices.Clone(w.letters), w.numbers}
}

func (w *world) number() int { *w.numbers++; return *w.numbers }

// current reports whether a session still has its record.
func (w *world) current(token int) bool {
	r := w.records[w.sessions[token].id]
	return r.held && r.token == token
}

// usable returns why a session cannot write.
func (w *world) usable(token int) error {
	if s := w.sessions[token]; s.ended != nil || w.current(token) {
		return s.ended
	}
	return custody.ErrLost
}

// available returns why a server cannot take a record.
func (w *world) available(by *server, id string) error {
	switch r := w.records[id]; {
	case !r.exists:
		return custody.ErrNotFound
	case r.held && (w.sessions[r.token].server == by || !by.othersExpired.Load()):
		return custody.ErrHeld
	}
	return nil
}

// put is a write by someone who is not the holder.
func (w *world) put(id string, v value) {
	w.records[id] = entry{exists: true, value: v, revision: w.number(), token: w.number()}
}

func (w *world) remove(id string) { w.records[id] = entry{revision: w.number(), token: w.number()} }

func (w *world) claim(by *server, id string) (token int) {
	w.put(id, w.records[id].value)
	r := w.records[id]
	r.held = true
	w.records[id], w.sessions[r.token] = r, session{server: by, id: id, value: r.value}
	return r.token
}

func (w *world) update(token, edit int) {
	s := w.sessions[token]
	s.value, s.dirty = s.value.with(edit), true
	w.sessions[token] = s
}

// save stores a current session, and with a reason ends it.
func (w *world) save(token int, reason error) {
	s := w.sessions[token]
	if s.dirty || reason != nil {
		w.records[s.id] = entry{exists: true, value: s.value, revision: w.number(), token: token, held: reason == nil}
	}
	s.dirty, s.ended = false, reason
	w.sessions[token] = s
}

func (w *world) hasMail(id string) bool {
	return slices.ContainsFunc(w.letters, func(l letter) bool { return l.to == id })
}
