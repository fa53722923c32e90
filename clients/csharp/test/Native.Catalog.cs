namespace Custody.Tests;

/// <summary>Declared types, and the limits of a record.</summary>
internal sealed partial class Native
{
    public async Task ADeclaredTypeBinds()
    {
        var (ada, gifts) = (await HoldAsync("ada"), heroes.Mailbox<long>("gifts"));
        await heroes.DeclareAsync("""{"properties": {"Gold": {"minimum": 0}}}""");
        await gifts.DeclareAsync("""{"maximum": 5}""");
        await Fails(ErrorCode.Schema, () => ada.UpdateAsync(heroes.Field(hero => hero.Gold), _ => -1));
        await Fails(ErrorCode.Schema, () => heroes.CreateAsync("bob", new() { Gold = -1 }));
        await Fails(ErrorCode.Schema, () => gifts.SendAsync("ada", 6));
        await Fails(ErrorCode.Invalid, () => heroes.DeclareAsync("{"));
        await ada.ReleaseAsync();

        await heroes.CreateAsync("cyd", new());
        var indebted = Kind<Hero>(new() { Migrations = [fields => fields.Set("Gold", -1)] });
        await indebted.DeclareAsync("""{"properties": {"Gold": {"minimum": 0}}}""");
        await Fails(ErrorCode.Schema, () => indebted.ClaimAsync("cyd"));
        Equal("", (await heroes.GetAsync("cyd")).Holder);
    }

    public async Task UnknownPartsCountTowardsTheLimits()
    {
        var loose = Kind<Dictionary<string, string>>();
        await loose.CreateAsync("ada", Enumerable.Range(0, 255).ToDictionary(n => $"n{n}", n => n == 0 ? new string('a', 1 << 20) : ""));
        var (ada, name) = (await heroes.ClaimAsync("ada"), heroes.Field(hero => hero.Name));
        await Fails(ErrorCode.Invalid, () => ada.UpdateAsync(name, _ => new string('a', 15 << 20)));
        await ada.UpdateAsync(name, _ => "Ada");
        await Fails(ErrorCode.Invalid, () => ada.UpdateAsync(hero => hero.Gold++));
        await ada.ReleaseAsync();
        Equal("Ada", (await StoredAsync("ada")).Name);
    }

    public async Task WhatNoRecordMayHaveIsRefused()
    {
        static object Nest(int depth) => depth == 0 ? 1 : new[] { Nest(depth - 1) };
        var ada = await Kind<Dictionary<string, object>>().ClaimOrCreateAsync("ada", []);
        foreach (var (field, value) in new[] { ("", 1), ("a\0", 1), (new string('é', 65), 1), ("deep", Nest(65)) })
        {
            await Fails(ErrorCode.Invalid, () => ada.UpdateAsync(all => { all[field] = value; }));
        }
        await ada.UpdateAsync(all => { all[new string('é', 64)] = Nest(64); });
        await ada.ReleaseAsync();

        var bob = await Kind<Dictionary<string, Inner>>().ClaimOrCreateAsync("bob", []);
        await Fails(ErrorCode.Invalid, () => bob.UpdateAsync(all => { all["twice"] = new() { Unknown = new() { ["Count"] = 0 } }; }));
    }

    public async Task ASmallChangeMustReadBackToo()
    {
        var ada = await Kind<ReadOnlyLevel>().ClaimOrCreateAsync("ada", new() { Story = new('a', 1000) });
        await Fails(ErrorCode.Invalid, () => ada.UpdateAsync(value => value.Raise()));
    }

    public async Task ErasureAndTheLog()
    {
        var (ada, bob) = (await HoldAsync("ada"), await HoldAsync("bob"));
        await client.TxAsync([ada, bob], tx => (tx.Edit(ada).Gold, tx.Edit(bob).Gold) = (1, 2));
        async Task<int> CountAsync(DateTimeOffset since)
        {
            var count = 0;
            await foreach (var commit in client.LogAsync(since)) count += commit.Contains(heroes.Name, StringComparison.Ordinal) ? 1 : 0;
            return count;
        }
        Equal((true, 0), (await CountAsync(DateTimeOffset.UtcNow.AddHours(-1)) > 0, await CountAsync(DateTimeOffset.UtcNow.AddHours(1))));
        await heroes.EraseAsync("ada");
        Equal(ErrorCode.HandedOff, (await ada.Ended).Code);
        await Fails(ErrorCode.NotFound, () => heroes.GetAsync("ada"));
        await Fails(ErrorCode.NotFound, () => heroes.AtAsync("ada", DateTimeOffset.UtcNow));
    }
}
