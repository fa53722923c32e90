package custody_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/custody/custody"
	"github.com/custody/custody/sqlite"
)

// orDie ends an example at its first unexpected error. A game would handle it.
func orDie(err error) {
	if err != nil {
		panic(err)
	}
}

// sure is orDie for a call that has a result.
func sure[V any](v V, err error) V {
	orDie(err)
	return v
}

// openStores opens a store for each named server, all on one temporary file.
func openStores(servers ...string) (stores []*custody.Store, cleanUp func()) {
	dir := sure(os.MkdirTemp("", "example"))
	for _, server := range servers {
		db := sqlite.File(filepath.Join(dir, "game.db"))
		stores = append(stores, sure(custody.Open(context.Background(), db, custody.Options{Server: server})))
	}
	return stores, func() {
		for _, store := range stores {
			orDie(store.Close())
		}
		orDie(os.RemoveAll(dir))
	}
}

// openStore opens a store on a temporary file.
func openStore() (store *custody.Store, cleanUp func()) {
	stores, cleanUp := openStores("east")
	return stores[0], cleanUp
}

func ExampleOpen() {
	type Player struct{ Gold int }
	ctx := context.Background()
	dir := sure(os.MkdirTemp("", "example"))
	defer os.RemoveAll(dir)
	db := sqlite.File(filepath.Join(dir, "game.db")) // or postgres.URL("postgres://...")

	store := sure(custody.Open(ctx, db, custody.Options{}))
	players := sure(custody.NewKind(store, "player", custody.KindOptions[Player]{}))
	sure(players.Create(ctx, "ada", Player{Gold: 10}))
	ada := sure(players.Claim(ctx, "ada"))
	orDie(ada.Update(ctx, func(p *Player) error {
		p.Gold += 5
		return nil
	}))
	orDie(store.Close()) // saves and releases every session

	store = sure(custody.Open(ctx, db, custody.Options{}))
	defer store.Close()
	players = sure(custody.NewKind(store, "player", custody.KindOptions[Player]{}))
	fmt.Println("gold after a restart:", sure(players.Get(ctx, "ada")).Value.Gold)
	// Output: gold after a restart: 15
}

func ExampleKind_Create() {
	type Guild struct{ Motto string }
	ctx := context.Background()
	store, cleanUp := openStore()
	defer cleanUp()
	guilds := sure(custody.NewKind(store, "guild", custody.KindOptions[Guild]{}))

	created := sure(guilds.Create(ctx, "owls", Guild{Motto: "Stay up"}))
	fmt.Println(created.ID, "is at version", created.Version)
	_, err := guilds.Create(ctx, "owls", Guild{})
	fmt.Println("the ID is taken:", errors.Is(err, custody.ErrExists))
	// Output:
	// owls is at version 1
	// the ID is taken: true
}

// Two officers open a guild's settings. The second to save does not overwrite the first.
func ExampleKind_Put() {
	type Guild struct{ Motto string }
	ctx := context.Background()
	store, cleanUp := openStore()
	defer cleanUp()
	guilds := sure(custody.NewKind(store, "guild", custody.KindOptions[Guild]{}))
	sure(guilds.Create(ctx, "owls", Guild{}))

	first, second := sure(guilds.Get(ctx, "owls")), sure(guilds.Get(ctx, "owls"))
	first.Value.Motto, second.Value.Motto = "Stay up", "Sleep in"
	sure(guilds.Put(ctx, first))
	_, err := guilds.Put(ctx, second)
	fmt.Println("conflict:", errors.Is(err, custody.ErrConflict))
	fmt.Println(sure(guilds.Get(ctx, "owls")).Value.Motto)
	// Output:
	// conflict: true
	// Stay up
}

// Edit suits a record that many servers write: a conflict runs the Tx again, so no update is lost.
func ExampleKind_Edit() {
	type Guild struct{ Gold int }
	ctx := context.Background()
	store, cleanUp := openStore()
	defer cleanUp()
	guilds := sure(custody.NewKind(store, "guild", custody.KindOptions[Guild]{}))
	sure(guilds.Create(ctx, "owls", Guild{}))

	results := make(chan error)
	for range 10 {
		go func() {
			results <- store.Tx(ctx, func(ctx context.Context) error {
				guild, err := guilds.Edit(ctx, "owls")
				if err != nil {
					return err
				}
				guild.Gold += 5
				return nil
			})
		}()
	}
	for range 10 {
		orDie(<-results)
	}
	fmt.Println(sure(guilds.Get(ctx, "owls")).Value.Gold)
	// Output: 50
}

func ExampleKind_List() {
	type Pet struct{ Level int }
	ctx := context.Background()
	store, cleanUp := openStore()
	defer cleanUp()
	pets := sure(custody.NewKind(store, "pet", custody.KindOptions[Pet]{}))
	sure(pets.Create(ctx, "ada/owl", Pet{Level: 7}))
	sure(pets.Create(ctx, "bob/dog", Pet{Level: 1}))
	sure(pets.Create(ctx, "ada/cat", Pet{Level: 3}))

	for pet, err := range pets.List(ctx, custody.ListOptions{Prefix: "ada/"}) {
		orDie(err)
		fmt.Println(pet.ID, pet.Value.Level)
	}
	// Output:
	// ada/cat 3
	// ada/owl 7
}

// A player logs in on a second server. The first saves and hands over, and can change nothing afterwards.
func ExampleKind_Claim() {
	type Player struct{ Gold int }
	ctx := context.Background()
	stores, cleanUp := openStores("east", "west")
	defer cleanUp()
	east := sure(custody.NewKind(stores[0], "player", custody.KindOptions[Player]{}))
	west := sure(custody.NewKind(stores[1], "player", custody.KindOptions[Player]{}))
	sure(east.Create(ctx, "ada", Player{}))
	loot := func(p *Player) error {
		p.Gold += 5
		return nil
	}

	old := sure(east.Claim(ctx, "ada"))
	orDie(old.Update(ctx, loot)) // only in memory so far

	_, err := west.TryClaim(ctx, "ada")
	if held, ok := errors.AsType[*custody.Error](err); ok && errors.Is(held, custody.ErrHeld) {
		fmt.Println("held by", held.Holder)
	}
	ada := sure(west.Claim(ctx, "ada"))
	orDie(ada.View(ctx, func(p *Player) { fmt.Println("gold in the west:", p.Gold) }))

	<-old.Done()
	fmt.Println("handed off:", errors.Is(old.Update(ctx, loot), custody.ErrHandedOff))
	// Output:
	// held by east
	// gold in the west: 5
	// handed off: true
}

// An update that Validate refuses changes nothing.
func ExampleSession_Update() {
	type Player struct{ Gold int }
	ctx := context.Background()
	store, cleanUp := openStore()
	defer cleanUp()
	players := sure(custody.NewKind(store, "player", custody.KindOptions[Player]{
		Validate: func(p *Player) error {
			if p.Gold < 0 {
				return errors.New("gold is negative")
			}
			return nil
		},
	}))
	sure(players.Create(ctx, "ada", Player{Gold: 10}))
	ada := sure(players.Claim(ctx, "ada"))
	spend := func(p *Player) error {
		p.Gold -= 7
		return nil
	}

	orDie(ada.Update(ctx, spend))
	fmt.Println("refused:", errors.Is(ada.Update(ctx, spend), custody.ErrInvalid))
	orDie(ada.Save(ctx)) // without this, autosave would store it a little later
	fmt.Println("stored:", sure(players.Get(ctx, "ada")).Value.Gold)
	// Output:
	// refused: true
	// stored: 3
}

// A trade changes both players or neither.
func ExampleStore_Tx() {
	type Player struct{ Gold, Swords int }
	ctx := context.Background()
	store, cleanUp := openStore()
	defer cleanUp()
	players := sure(custody.NewKind(store, "player", custody.KindOptions[Player]{}))
	sure(players.Create(ctx, "ada", Player{Swords: 2}))
	sure(players.Create(ctx, "bob", Player{Gold: 50}))
	ada, bob := sure(players.Claim(ctx, "ada")), sure(players.Claim(ctx, "bob"))

	trade := func(ctx context.Context) error {
		seller, err := ada.Edit(ctx)
		if err != nil {
			return err
		}
		buyer, err := bob.Edit(ctx)
		if err != nil {
			return err
		}
		seller.Swords, seller.Gold = seller.Swords-1, seller.Gold+30
		buyer.Swords, buyer.Gold = buyer.Swords+1, buyer.Gold-30
		if seller.Swords < 0 || buyer.Gold < 0 {
			return errors.New("one side cannot pay")
		}
		return nil
	}
	fmt.Println(store.Tx(ctx, trade))
	fmt.Println(store.Tx(ctx, trade))
	fmt.Printf("%+v %+v\n", sure(players.Get(ctx, "ada")).Value, sure(players.Get(ctx, "bob")).Value)
	// Output:
	// <nil>
	// one side cannot pay
	// {Gold:30 Swords:1} {Gold:20 Swords:1}
}

// A Tx inside a Tx is a savepoint. Here the quest's reward stands, though the rare drop has gone to someone else.
func ExampleStore_Tx_savepoint() {
	type Player struct{ Gold, Crowns int }
	type Relic struct{ Owner string }
	ctx := context.Background()
	store, cleanUp := openStore()
	defer cleanUp()
	players := sure(custody.NewKind(store, "player", custody.KindOptions[Player]{}))
	relics := sure(custody.NewKind(store, "relic", custody.KindOptions[Relic]{}))
	sure(players.Create(ctx, "ada", Player{}))
	sure(relics.Create(ctx, "crown", Relic{Owner: "bob"}))

	orDie(store.Tx(ctx, func(ctx context.Context) error {
		ada, err := players.Edit(ctx, "ada")
		if err != nil {
			return err
		}
		ada.Gold += 100
		err = store.Tx(ctx, func(ctx context.Context) error {
			ada.Crowns++
			_, err := relics.Create(ctx, "crown", Relic{Owner: "ada"})
			return err
		})
		if errors.Is(err, custody.ErrExists) {
			return nil
		}
		return err
	}))
	fmt.Printf("%+v\n", sure(players.Get(ctx, "ada")).Value)
	// Output: {Gold:100 Crowns:0}
}

// A gift reaches a player who is offline. Sending commits with the debit, and taking with the credit.
func ExampleMailbox() {
	type Player struct{ Gold int }
	type Gift struct{ Gold int }
	ctx := context.Background()
	store, cleanUp := openStore()
	defer cleanUp()
	players := sure(custody.NewKind(store, "player", custody.KindOptions[Player]{}))
	gifts := sure(custody.NewMailbox[Gift](players, "gifts"))
	sure(players.Create(ctx, "ada", Player{Gold: 50}))
	sure(players.Create(ctx, "bob", Player{}))

	ada := sure(players.Claim(ctx, "ada"))
	orDie(store.Tx(ctx, func(ctx context.Context) error {
		p, err := ada.Edit(ctx)
		if err != nil {
			return err
		}
		p.Gold -= 20
		_, err = gifts.Send(ctx, "bob", Gift{Gold: 20})
		return err
	}))

	bob := sure(players.Claim(ctx, "bob"))
	<-bob.Mail()
	for letter, err := range gifts.List(ctx, "bob") {
		if errors.Is(err, custody.ErrSchema) {
			continue // it waits for a build that can read it
		}
		orDie(err)
		orDie(store.Tx(ctx, func(ctx context.Context) error {
			p, err := bob.Edit(ctx)
			if err != nil {
				return err
			}
			gift, err := gifts.Take(ctx, "bob", letter.ID)
			p.Gold += gift.Gold
			return err
		}))
	}
	fmt.Println(sure(players.Get(ctx, "ada")).Value.Gold, sure(players.Get(ctx, "bob")).Value.Gold)
	// Output: 30 20
}

func ExampleOnce() {
	type Player struct{ Gold int }
	ctx := context.Background()
	store, cleanUp := openStore()
	defer cleanUp()
	players := sure(custody.NewKind(store, "player", custody.KindOptions[Player]{}))
	sure(players.Create(ctx, "ada", Player{}))
	ada := sure(players.Claim(ctx, "ada"))

	reward := func(key string, gold int) (balance int, err error) {
		return custody.Once(ctx, store, key, gold, func(ctx context.Context) (int, error) {
			p, err := ada.Edit(ctx)
			if err != nil {
				return 0, err
			}
			p.Gold += gold
			return p.Gold, nil
		})
	}
	fmt.Println(sure(reward("quest/dragon/ada", 100)))
	fmt.Println(sure(reward("quest/dragon/ada", 100)))
	_, err := reward("quest/dragon/ada", 999)
	fmt.Println("key reused:", errors.Is(err, custody.ErrKeyReused))
	// Output:
	// 100
	// 100
	// key reused: true
}

// A new version of the game renames a field. It reads old records at once, and Migrate then stores them in the new form.
func ExampleKind_Migrate() {
	type PlayerV0 struct{ Coins int }
	type Player struct{ Gold int }
	ctx := context.Background()
	stores, cleanUp := openStores("old", "new")
	defer cleanUp()
	old := sure(custody.NewKind(stores[0], "player", custody.KindOptions[PlayerV0]{}))
	sure(old.Create(ctx, "ada", PlayerV0{Coins: 10}))

	players := sure(custody.NewKind(stores[1], "player", custody.KindOptions[Player]{
		Migrations: []func(map[string]json.RawMessage) error{
			func(parts map[string]json.RawMessage) error {
				parts["Gold"] = parts["Coins"]
				delete(parts, "Coins")
				return nil
			},
		},
	}))
	fmt.Printf("%+v\n", sure(players.Get(ctx, "ada")).Value)
	fmt.Printf("%+v\n", sure(players.Migrate(ctx)))
	_, err := old.Get(ctx, "ada")
	fmt.Println("too new for the old server:", errors.Is(err, custody.ErrSchema))
	// Output:
	// {Gold:10}
	// {Migrated:1 Held:0 Failed:0}
	// too new for the old server: true
}
