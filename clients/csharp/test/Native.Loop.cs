namespace Custody.Tests;

/// <summary>A game loop, and what it does between two calls of the client's.</summary>
internal sealed partial class Native
{
    public async Task OneTickMakesEveryWaitingUpdate()
    {
        var main = new MainThread();
        await ConnectAsync(options => options.Context = main);
        var (ada, gold) = (await HoldAsync("ada"), heroes.Field(hero => hero.Gold));
        var calls = new List<Task> { client.TxAsync([ada], tx => tx.Edit(ada).Gold++) };
        for (var i = 0; i < 20; i++) calls.AddRange([ada.UpdateAsync(gold, had => had + 1), ada.SaveAsync()]);
        await TickAsync(main, () => ada.Read(gold) > 1);
        Equal(21, ada.Read(gold));
        Equal(true, ada.TryUpdate(gold, had => had + 1));
        await Task.WhenAll(calls);
    }

    public async Task ASaveHoldsUpNoUpdate()
    {
        var (ada, gold) = (await HoldAsync("ada"), heroes.Field(hero => hero.Gold));
        var saves = new List<Task>();
        for (var i = 0; i < 100; i++)
        {
            saves.Add(ada.SaveAsync());
            Equal(true, ada.TryUpdate(gold, had => had + 1));
        }
        await Task.WhenAll(saves);
    }

    public async Task ATransactionCommitsWhatItsFunctionLeft()
    {
        var main = new MainThread();
        await ConnectAsync(options => options.Context = main);
        var (ada, ended) = (await HoldAsync("ada"), false);
        await heroes.CreateAsync("bank", new());
        var loot = new List<string> { "ore" };
        var tx = client.TxAsync([ada], async tx =>
        {
            await tx.EditAsync(heroes, "bank");
            (tx.Edit(ada).Bag, ended) = (loot, true);
        });
        await TickAsync(main, () =>
        {
            if (ended) loot.Clear();
            return tx.IsCompleted;
        });
        await tx;
        Equal("ore", string.Join(",", (await StoredAsync("ada")).Bag));
    }

    public async Task AResultThatIsStillToComeIsRefused()
    {
        var ada = await HoldAsync("ada");
        async ValueTask PayAsync(Tx tx)
        {
            var hero = tx.Edit(ada);
            hero.Gold--;
            await Signal().Task;
            hero.Bag.Add("sword");
        }
        await Fails(ErrorCode.Invalid, () => client.TxAsync([ada], PayAsync));
        Equal(0, ada.Read().Gold);
    }

    public async Task AContextThatRefusesStopsNoShutdown()
    {
        var other = heroes;
        await ConnectAsync(options => options.Context = new Refusing());
        var ada = await HoldAsync("ada", new() { OnWanted = session => session.UpdateAsync(hero => hero.Gold++) });
        await ada.UpdateAsync(hero => hero.Gold = 7);
        await client.CloseAsync();
        Equal(8, (await other.GetAsync("ada")).Value.Gold);
    }

    public async Task ClosingOnTheMainThreadMakesWaitingUpdates()
    {
        var other = heroes;
        await ConnectAsync(options => options.Context = new MainThread());
        var ada = await HoldAsync("ada", new()
        {
            OnWanted = async session =>
            {
                await other.GetAsync("ada");
                await session.UpdateAsync(hero => hero.Name = $"{Environment.CurrentManagedThreadId}");
            },
        });
        var calls = Task.WhenAll(client.TxAsync([ada], tx => tx.Edit(ada).Gold++), ada.UpdateAsync(hero => hero.Gold += 10));
        var thread = Environment.CurrentManagedThreadId;
        client.Close();
        await calls;
        var stored = (await other.GetAsync("ada")).Value;
        Equal((11L, $"{thread}"), (stored.Gold, stored.Name));
    }

    public async Task AClaimKeepsItsOwnCallbacks()
    {
        var options = new ClaimOptions<Hero> { OnWanted = session => session.UpdateAsync(hero => hero.Gold = 1) };
        var claim = HoldAsync("ada", options);
        options.OnWanted = null;
        await claim;
        await ConnectAsync();
        Equal(1, (await heroes.ClaimAsync("ada")).Read().Gold);
    }

    public async Task AShutdownWaitsForWhatOnWantedStarts()
    {
        var (other, go) = (heroes, Signal());
        await ConnectAsync();
        await heroes.CreateAsync("bank", new());
        var farewell = Task.CompletedTask;
        var ada = await HoldAsync("ada", new()
        {
            OnWanted = async _ =>
            {
                await other.GetAsync("bank");
                farewell = client.TxAsync([], async tx =>
                {
                    await go.Task;
                    for (var i = 0; i < 10; i++) await other.GetAsync("bank");
                    (await tx.EditAsync(heroes, "bank")).Gold++;
                });
            },
        });
        var closed = client.CloseAsync();
        await ada.Ended;
        go.SetResult(true);
        await Task.WhenAll(closed, farewell);
        Equal(1, (await other.GetAsync("bank")).Value.Gold);
    }

    private static async Task TickAsync(MainThread main, Func<bool> done)
    {
        for (main.RunPending(); !done(); main.RunPending()) await Task.Delay(1);
    }

    /// <summary>As the context of a window that has been closed.</summary>
    private sealed class Refusing : SynchronizationContext
    {
        public override void Post(SendOrPostCallback d, object? state) => throw new InvalidOperationException("the loop has ended");
    }
}
