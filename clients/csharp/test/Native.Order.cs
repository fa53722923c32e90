namespace Custody.Tests;

/// <summary>Order, threads and cancellation.</summary>
internal sealed partial class Native
{
    public async Task CallsKeepTheirOrder()
    {
        var (ada, go) = (await HoldAsync("ada"), Signal());
        var bag = heroes.Field(hero => hero.Bag);
        var calls = new List<Task> { await OccupyAsync(ada, go.Task) };
        Equal(false, ada.TryUpdate(hero => hero.Gold++));
        var steps = Enumerable.Range(0, 60).Select(n => $"{n}").ToList();
        foreach (var step in steps)
        {
            calls.Add((calls.Count % 3) switch
            {
                0 => ada.UpdateAsync(hero => hero.Bag.Add(step)),
                1 => ada.UpdateAsync(bag, items => [.. items, step]),
                _ => client.TxAsync([ada], tx => tx.Edit(ada).Bag.Add(step)),
            });
        }
        var release = ada.ReleaseAsync();
        await Fails(ErrorCode.Released, () => ada.UpdateAsync(hero => hero.Gold++));
        go.SetResult(true);
        await release;
        Equal($"tx,{string.Join(",", steps)}", string.Join(",", (await StoredAsync("ada")).Bag));
        await Task.WhenAll(calls);
    }

    public async Task ThreadsLoseNothing()
    {
        await ConnectAsync(options => options.Autosave = TimeSpan.FromMilliseconds(5));
        Session<Hero>[] pair = [await HoldAsync("ada"), await HoldAsync("bob")];
        var gold = heroes.Field(hero => hero.Gold);
        await Task.WhenAll(Enumerable.Range(0, 8).Select(n => Task.Run(async () =>
        {
            var (from, to) = (pair[n % 2], pair[1 - (n % 2)]);
            for (var i = 0; i < 10; i++)
            {
                await Task.WhenAll(from.UpdateAsync(hero => hero.Gold++), to.UpdateAsync(gold, had => had + 1), from.SaveAsync(), client.TxAsync([from, to], tx =>
                {
                    tx.Edit(from).Gold -= 3;
                    tx.Edit(to).Gold += 3;
                }));
            }
        })));
        await clients[^1].CloseAsync();
        await ConnectAsync();
        Equal((80L, 80L), ((await StoredAsync("ada")).Gold, (await StoredAsync("bob")).Gold));
    }

    public async Task CallbacksRunOnTheMainThread()
    {
        var (main, rival, seen) = (new MainThread(), heroes, new System.Collections.Concurrent.ConcurrentDictionary<string, int>());
        void Note(string what) => seen[what] = Environment.CurrentManagedThreadId;
        await ConnectAsync(options => options.Context = main);
        var mailed = Signal();
        var ada = await HoldAsync("ada", new()
        {
            OnMail = async _ =>
            {
                await Task.Yield();
                Note("mail");
                mailed.TrySetResult(true);
            },
            OnWanted = session => session.UpdateAsync(hero => Note(hero.Name = "wanted")),
        });
        await heroes.CreateAsync("bank", new());
        // Nothing pumps yet, and a save needs no pumping.
        await ada.UpdateAsync(hero => hero.Gold = 1);
        await ada.SaveAsync();
        var play = Task.Run(async () =>
        {
            await rival.Mailbox<int>("gifts").SendAsync("ada", 1);
            await mailed.Task;
            await Task.WhenAll(client.TxAsync([ada], async tx =>
            {
                Note("function");
                await tx.EditAsync(heroes, "bank");
                Note("function after an await");
            }), ada.UpdateAsync(_ => Note("update that waited")));
            Equal("wanted", (await rival.ClaimAsync("ada")).Read().Name);
        });
        var loop = new Thread(() =>
        {
            while (!play.IsCompleted)
            {
                main.RunPending();
                Thread.Sleep(1);
            }
        });
        loop.Start();
        await play;
        Equal(5, seen.Count);
        foreach (var (what, thread) in seen) Equal((what, loop.ManagedThreadId), (what, thread));
    }

    public async Task AStalledMainThreadStopsNoShutdown()
    {
        var other = heroes;
        await ConnectAsync(options => (options.Context, options.Grace) = (new MainThread(), TimeSpan.FromMilliseconds(50)));
        var ada = await HoldAsync("ada", new() { OnWanted = _ => Task.CompletedTask });
        await ada.UpdateAsync(hero => hero.Gold = 7);
        var tx = client.TxAsync([ada], tx => tx.Edit(ada).Gold = 8);
        await client.CloseAsync();
        await Throws<CustodyException>(() => tx);
        Equal(7, (await other.GetAsync("ada")).Value.Gold);
    }

    public async Task CancellationChangesNothing()
    {
        var ada = await HoldAsync("ada");
        using CancellationTokenSource first = new(), second = new();
        var tx = await OccupyAsync(ada, Signal().Task, first.Token);
        var (dropped, kept) = (ada.UpdateAsync(hero => hero.Gold += 1, second.Token), ada.UpdateAsync(hero => hero.Gold += 10));
        second.Cancel();
        await Throws<OperationCanceledException>(() => dropped);
        first.Cancel();
        await Throws<OperationCanceledException>(() => tx);
        await kept;
        Equal((10L, 0), (ada.Read().Gold, ada.Read().Bag.Count));
    }

    public async Task ACancelledClaimIsGivenUp()
    {
        var (wanted, go, other) = (Signal(), Signal(), heroes);
        var ada = await HoldAsync("ada", new() { OnWanted = _ => wanted.TrySetResult(true) ? go.Task : Task.CompletedTask });
        await ConnectAsync();
        using var cancel = new CancellationTokenSource();
        var claim = heroes.ClaimAsync("ada", null, cancel.Token);
        await wanted.Task;
        cancel.Cancel();
        await Throws<OperationCanceledException>(() => claim);
        go.SetResult(true);
        Equal(ErrorCode.HandedOff, (await ada.Ended).Code);
        while (await other.GetAsync("ada") is not { Holder: "", Version: >= 4 }) await Task.Delay(5);
    }

    public async Task NothingEscapes()
    {
        var (ada, bob) = (await HoldAsync("ada"), await HoldAsync("bob"));
        await Fails(ErrorCode.Invalid, () => ada.UpdateAsync(hero => { _ = bob.UpdateAsync(other => other.Gold++); }));
        await Fails(ErrorCode.Invalid, () => ada.UpdateAsync(hero =>
        {
            hero.Gold--;
            Equal(true, Fails(ErrorCode.Invalid, () => ada.UpdateAsync(inner => inner.Gold++)).IsCompletedSuccessfully);
        }));
        await Fails(ErrorCode.Invalid, () => client.TxAsync([ada], async tx =>
        {
            tx.Edit(ada).Gold++;
            await Fails(ErrorCode.Invalid, () => Task.Run(() => bob.UpdateAsync(other => other.Gold++)));
        }));
        await Fails(ErrorCode.Invalid, () => client.TxAsync([ada], tx => tx.Edit(ada).Bag.Append("x").ToList().ForEach(async _ =>
        {
            await Signal().Task;
            tx.Edit(ada).Gold++;
        })));
        Equal((0L, 0L), (ada.Read().Gold, bob.Read().Gold));
    }
}
