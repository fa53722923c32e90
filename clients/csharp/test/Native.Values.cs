namespace Custody.Tests;

/// <summary>Values, and the calls that the shared suite does not make.</summary>
internal sealed partial class Native
{
    public async Task AKeptValueIsOnlyACopy()
    {
        var (ada, kept) = (await HoldAsync("ada"), new Hero());
        await ada.UpdateAsync(hero => kept = hero);
        kept.Bag.Add("forged");
        ada.Read().Bag.Add("forged");
        await Throws<FormatException>(() => ada.UpdateAsync(hero =>
        {
            hero.Gold = 5;
            if (hero.Gold > 0) throw new FormatException();
        }));
        await ada.UpdateAsync(hero => hero.Name = "Ada");
        Equal((0L, 0), (ada.Read().Gold, ada.Read().Bag.Count));
        await ada.UpdateAsync(_ => new Hero { Gold = 9 });
        await ada.SaveAsync();
        Equal(9, (await StoredAsync("ada")).Gold);
    }

    public async Task AFieldLeavesTheRestAlone()
    {
        var kind = Kind<Watched>();
        var (ada, x) = (await kind.ClaimOrCreateAsync("ada", new()), kind.Field(watched => watched.X));
        var before = Watched.Reads;
        Equal(true, ada.TryUpdate(x, had => had + 1.5f));
        Equal((1.5f, before), (ada.Read(x), Watched.Reads));
        await Fails(ErrorCode.Invalid, () => ada.UpdateAsync(x, _ => float.NaN));
        await ada.ReleaseAsync();
        Equal(1.5f, (await kind.GetAsync("ada")).Value.X);
        await Fails(ErrorCode.Invalid, () => Task.FromResult(heroes.Field(hero => hero.Bag.Count)));
    }

    public async Task NoMemberIsDroppedInSilence()
    {
        var kind = Kind<Awkward>();
        await kind.CreateAsync("ada", new Awkward().Levelled());
        var stored = (await kind.GetAsync("ada")).Value;
        Equal((2, 1), (stored.Level, stored.Starter.Count));
        await Fails(ErrorCode.Invalid, () => kind.CreateAsync("bob", new() { Hand = new Sword { Edge = 3 } }));
        await Fails(ErrorCode.Invalid, () => heroes.CreateAsync("cyd", new() { Name = "\ud800" }));
        await Fails(ErrorCode.Invalid, () => heroes.CreateAsync("\ud800", new()));
        var frozen = new ReadOnlyLevel();
        frozen.Raise();
        await Fails(ErrorCode.Invalid, () => Kind<ReadOnlyLevel>().CreateAsync("dan", frozen));

        var loose = Kind<Dictionary<string, object>>();
        await loose.CreateAsync("newer", new() { ["Hand"] = new Dictionary<string, int> { ["Edge"] = 3 } });
        await Fails(ErrorCode.Schema, () => kind.ClaimAsync("newer"));
        Equal("", (await loose.GetAsync("newer")).Holder);
        await loose.CreateAsync("lower", new() { ["gold"] = 100, ["a \"b\": {c},"] = "}\\" });
        await Fails(ErrorCode.Schema, () => heroes.GetAsync("lower"));
        Equal("}\\", (await loose.GetAsync("lower")).Value["a \"b\": {c},"].ToString());
    }

    public async Task ValidateRefuses()
    {
        var kind = Kind<Hero>(new() { Validate = hero => hero.Gold < 0 ? "debt" : null });
        var ada = await kind.ClaimOrCreateAsync("ada", new());
        await Fails(ErrorCode.Invalid, () => ada.UpdateAsync(hero => hero.Gold--));
        await Fails(ErrorCode.Invalid, () => ada.UpdateAsync(kind.Field(hero => hero.Gold), _ => -1));
        await Fails(ErrorCode.Invalid, () => client.TxAsync([ada], tx => tx.Edit(ada).Gold--));
        Equal(0, ada.Read().Gold);
    }

    public async Task LettersAreMigrated()
    {
        var ada = await HoldAsync("ada");
        static void Wrap(Fields fields) => fields.Rename("value", "Gold");
        await heroes.Mailbox<Hero>("gifts", Wrap, _ => { }).SendAsync("ada", new());
        await heroes.Mailbox<long>("gifts").SendAsync("ada", 5);
        await Fails(ErrorCode.Schema, async () =>
        {
            await foreach (var letter in heroes.Mailbox<Hero>("gifts", Wrap).ListAsync("ada"))
            {
                await client.TxAsync([ada], tx => tx.Edit(ada).Gold += tx.Take(letter).Gold);
                await Fails(ErrorCode.NotFound, () => client.TxAsync([ada], tx => tx.Edit(ada).Gold += tx.Take(letter).Gold));
            }
        });
        Equal(5, ada.Read().Gold);
    }

    public async Task ATransactionEndsRecords()
    {
        var (ada, bob) = (await HoldAsync("ada"), await HoldAsync("bob"));
        await heroes.CreateAsync("cyd", new());
        await client.TxAsync([ada, bob], async tx =>
        {
            tx.Set(ada, new() { Gold = 1 });
            tx.Release(ada);
            tx.Delete(bob);
            await tx.DeleteAsync(heroes, "cyd");
            await Fails(ErrorCode.NotFound, () => tx.EditAsync(heroes, "dan"));
            tx.Create(heroes, "dan", new());
            (await tx.EditAsync(heroes, "dan")).Gold = 2;
        });
        Equal((ErrorCode.Released, ErrorCode.Released), ((await ada.Ended).Code, (await bob.Ended).Code));
        var left = "";
        await foreach (var record in heroes.ListAsync()) left += $"{record.Id}{record.Value.Gold}{record.Holder} ";
        Equal("ada1 dan2 ", left);
        await heroes.DeleteAsync(await heroes.GetAsync("dan"));
        await Fails(ErrorCode.NotFound, () => heroes.GetAsync("dan"));
    }

    public async Task History()
    {
        var (ada, bob) = (await heroes.ClaimOrCreateAsync("ada", new() { Gold = 3 }), await HoldAsync("bob"));
        await client.TxAsync([ada, bob], tx => (tx.Edit(ada).Gold, tx.Edit(bob).Gold) = (0, 3));
        var golds = new List<long>();
        await foreach (var point in heroes.HistoryAsync("ada")) golds.Add((await heroes.AtAsync("ada", point.At)).Gold);
        Equal("0,3", string.Join(",", golds));
    }

    /// <summary>The Go test has declared a unique index on Name, and another on Gold.</summary>
    public async Task Indexes()
    {
        await Task.WhenAll(Enumerable.Range(1, 130).Select(n => heroes.CreateAsync($"{n}", new() { Gold = n, Name = $"hero {n}" })));
        var (names, golds) = (heroes.Index("name"), heroes.Index("gold"));
        Equal("7", (await names.GetAsync("hero 7")).Id);
        await Fails(ErrorCode.NotFound, () => names.GetAsync("nobody"));
        Equal(11, await golds.CountAsync(new() { From = 10, To = 20 }));
        Equal(3, await golds.RankAsync("128", new() { Descending = true }));
        var matches = new List<Match<Hero>>();
        await foreach (var match in golds.FindAsync(new() { Limit = 120 })) matches.Add(match);
        await foreach (var match in golds.FindAsync(new() { After = matches[119].Cursor })) matches.Add(match);
        Equal(string.Join(",", Enumerable.Range(1, 130)), string.Join(",", matches.Select(match => match.Value.Gold)));

        var one = await heroes.ClaimAsync("1");
        await Fails(ErrorCode.Invalid, () => one.UpdateAsync(hero => hero.Name = "other"));
        Equal("name", (await Throws<CustodyException>(() => client.TxAsync([one], tx => tx.Edit(one).Name = "hero 2"))).Constraint);
        await client.TxAsync([one], tx => tx.Edit(one).Name = "other");
        Equal("1", (await names.GetAsync("other")).Id);
    }

    internal sealed class Watched
    {
        private int other;

        public static int Reads { get; private set; }
        public float X { get; set; }

        public int Other
        {
            get
            {
                Reads++;
                return other;
            }
            set => other = value;
        }
    }

    internal class Item;

    internal sealed class Sword : Item
    {
        public int Edge;
    }

    internal sealed class Awkward
    {
        public int Level { get; private set; } = 1;
        public List<string> Starter { get; set; } = ["stick"];
        public Item? Hand { get; set; }

        public Awkward Levelled()
        {
            Level++;
            return this;
        }
    }

    internal sealed class ReadOnlyLevel
    {
        private int level;

        public int Level => level;
        public string Story { get; set; } = "";

        public void Raise() => level++;
    }
}
