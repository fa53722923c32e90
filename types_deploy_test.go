package custody_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/custodytest"
)

// A deploy draws the types of two builds. They are made at run time, and reach the store as the variants of a union.
type deploy struct {
	*rand.Rand
	lossy bool // the old build lacks something, and has no Unknown in its place
	marks int
}

// behindMarshaler reads and writes V as a game's own marshal methods would.
type behindMarshaler[V any] struct{ V V }

func (b behindMarshaler[V]) MarshalJSON() ([]byte, error)     { return json.Marshal(b.V) }
func (b *behindMarshaler[V]) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, &b.V) }

func (d *deploy) structs(depth int) (older, newer reflect.Type) {
	var olds, news []reflect.StructField
	keeps := d.IntN(5) > 0
	if keeps {
		olds = append(olds, reflect.StructField{Name: "Unknown", Type: reflect.TypeFor[custody.Unknown]()})
	}
	for i := range 1 + d.IntN(4) {
		lossy := d.lossy
		o, n := d.types(depth - 1)
		news = append(news, reflect.StructField{Name: fmt.Sprint("F", i), Type: n})
		if d.IntN(3) > 0 {
			olds = append(olds, reflect.StructField{Name: fmt.Sprint("F", i), Type: o})
		} else {
			d.lossy = lossy || !keeps
		}
	}
	d.Shuffle(len(olds), func(i, j int) { olds[i], olds[j] = olds[j], olds[i] })
	return reflect.StructOf(olds), reflect.StructOf(news)
}

func (d *deploy) types(depth int) (older, newer reflect.Type) {
	switch choice := d.IntN(12); {
	case choice == 0:
		d.lossy = true
		return reflect.TypeFor[behindMarshaler[struct{ A int }]](), reflect.TypeFor[behindMarshaler[struct{ A, B int }]]()
	case depth == 0 || choice < 4:
		leaf := []reflect.Type{reflect.TypeFor[int](), reflect.TypeFor[string](), reflect.TypeFor[behindMarshaler[*int]]()}[d.IntN(3)]
		return leaf, leaf
	}
	wrap := []func(reflect.Type) reflect.Type{
		func(t reflect.Type) reflect.Type { return t }, reflect.SliceOf, reflect.PointerTo,
		func(t reflect.Type) reflect.Type { return reflect.MapOf(reflect.TypeFor[string](), t) },
	}[d.IntN(4)]
	older, newer = d.structs(depth)
	return wrap(older), wrap(newer)
}

// value returns a value whose every number and string is different.
func (d *deploy) value(t reflect.Type) reflect.Value {
	v := reflect.New(t).Elem()
	switch d.marks++; t.Kind() {
	case reflect.Int:
		v.SetInt(1<<60 + int64(d.marks))
	case reflect.String:
		v.SetString(fmt.Sprint("é\"}", d.marks))
	case reflect.Pointer:
		v.Set(d.value(t.Elem()).Addr())
	case reflect.Slice:
		v.Set(reflect.Append(v, d.value(t.Elem()), d.value(t.Elem())))
	case reflect.Map:
		v.Set(reflect.MakeMap(t))
		v.SetMapIndex(d.value(t.Key()), d.value(t.Elem()))
	default:
		for _, f := range v.Fields() {
			f.Set(d.value(f.Type()))
		}
	}
	return v
}

type (
	oldHolder struct {
		Bag  []any
		Bank map[string]any
	}
	newHolder struct {
		oldHolder
		Title string
	}
)

func buildOf[T any](store *custody.Store, name string, item reflect.Type) (*custody.Kind[T], *custody.Mailbox[any]) {
	union := custody.Union("type", map[string]any{"item": reflect.Zero(item).Interface()})
	kind := sure(custody.NewKind(store, name, custody.KindOptions[T]{Types: []custody.Type{union}}))
	return kind, sure(custody.NewMailbox[any](kind, "gifts"))
}

// play has the old build bank one of ada's items, trade another to bob, and pass bob's letter on to ada.
func play(ctx context.Context, store *custody.Store, players *custody.Kind[oldHolder], gifts *custody.Mailbox[any], letter string) error {
	forwarded := store.Tx(ctx, func(ctx context.Context) error {
		gift, err := gifts.Take(ctx, "bob", letter)
		if err == nil {
			_, err = gifts.Send(ctx, "ada", gift)
		}
		return err
	})
	ada, err := players.Claim(ctx, "ada")
	if err != nil {
		return errors.Join(forwarded, err)
	}
	return errors.Join(forwarded, ada.Update(ctx, func(p *oldHolder) error {
		p.Bank, p.Bag = map[string]any{"first": p.Bag[0]}, p.Bag[1:]
		return nil
	}), store.Tx(ctx, func(ctx context.Context) error {
		from, to := sure(ada.Edit(ctx)), sure(players.Edit(ctx, "bob"))
		to.Bag, from.Bag = append(to.Bag, from.Bag[0]), from.Bag[1:]
		return nil
	}), ada.Release(ctx))
}

func TestOldBuildsLoseNothingThatNewOnesStored(t *testing.T) {
	ctx, store := t.Context(), custodytest.Open(t)
	outcomes := map[bool]int{}
	for seed := range uint64(80) {
		d, name := &deploy{Rand: rand.New(rand.NewPCG(seed, 0))}, fmt.Sprint("seed", seed)
		older, newer := d.structs(3)
		var items []any
		for range 4 {
			items = append(items, d.value(newer).Interface())
		}
		players, gifts := buildOf[newHolder](store, name, newer)
		var letter string
		orDie(store.Tx(ctx, func(ctx context.Context) error {
			sure(players.Create(ctx, "ada", newHolder{oldHolder{Bag: items[:3]}, "Countess"}))
			sure(players.Create(ctx, "bob", newHolder{Title: "Earl"}))
			letter = sure(gifts.Send(ctx, "bob", items[3]))
			return nil
		}))

		oldPlayers, oldGifts := buildOf[oldHolder](store, name, older)
		err := play(ctx, store, oldPlayers, oldGifts, letter)
		if outcomes[d.lossy]++; d.lossy {
			require.ErrorIs(t, err, custody.ErrSchema, name)
			require.ErrorContains(t, err, "custody.Unknown", name)
		} else {
			require.NoError(t, err, name)
		}

		var found []any
		for id, title := range map[string]string{"ada": "Countess", "bob": "Earl"} {
			p := sure(players.Get(ctx, id)).Value
			require.Equal(t, title, p.Title, name)
			found = slices.AppendSeq(append(found, p.Bag...), maps.Values(p.Bank))
			for letter, err := range gifts.List(ctx, id) {
				found = append(found, sure(letter, err).Value)
			}
		}
		require.ElementsMatch(t, items, found, name)
	}
	assert.Greater(t, min(outcomes[true], outcomes[false]), 15)
}
