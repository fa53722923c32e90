namespace Custody.Tests;

/// <summary>The commands of the benchmark's row clients-growth, which clients/README.md describes.</summary>
internal sealed class BenchFeatures(CustodyClient client, Kind<BenchFeatures.Rancher> kind)
{
    private readonly Mailbox<Cow> gifts = kind.Mailbox<Cow>("gifts");
    private readonly Field<Rancher, long> coins = kind.Field(rancher => rancher.Coins);
    private Snapshot<Rancher> snapshot = null!;
    private Session<Rancher>[] sessions = [];
    private List<Letter<Cow>> letters = [];

    public Task<long> AnswerAsync(Command c) => AnswerAsync(c, c.Record + 0, c.Record + 1, Enumerable.Range(0, (int)c.Amount));

    private async Task<long> AnswerAsync(Command c, string first, string second, IEnumerable<int> times) => c.Op switch
    {
        "get" => Worth((snapshot = await kind.GetAsync(first)).Value),
        "create" => await Done(kind.CreateAsync(second, new() { Name = second, Barn = snapshot.Value.Barn })),
        "put" => await Done(PutAsync()),
        "lookup" => Worth((await kind.Index("name").GetAsync(second)).Value),
        "claim" => (sessions = await Task.WhenAll(times.Select(i => kind.ClaimAsync(c.Record + i)))).Sum(session => Worth(session.Read())),
        "update" => times.Count(_ => !sessions[0].TryUpdate(rancher => rancher.Coins++)),
        "field" => times.Count(_ => !sessions[0].TryUpdate(coins, had => had + 1)),
        "save" => await Done(Task.WhenAll(sessions.Select(SaveAsync))),
        "trade" => await Done(client.TxAsync(sessions, Trade)),
        "once" => await client.OnceAsync(c.Record, "subsidy", [sessions[0]], tx => Reward(tx, tx.Edit(sessions[0]))),
        "send" => await Done(client.TxAsync([], tx => times.ToList().ForEach(_ => tx.Send(gifts, first, snapshot.Value.Barn["stall 1"])))),
        "letters" => (letters = await AllAsync(gifts.ListAsync(first))).Sum(letter => letter.Value.Age),
        "take" => await client.TxAsync([sessions[0]], tx => letters.Sum(letter => tx.Take(letter).Age)),
        "release" => await Done(Task.WhenAll(sessions.Select(session => session.ReleaseAsync()))),
        "edit" => await Done(client.TxAsync([], async tx => Reward(tx, await tx.EditAsync(kind, first)))),
        "history" => (await AllAsync(kind.HistoryAsync(first))).Count,
        "at" => Worth(await kind.AtAsync(first, DateTimeOffset.FromUnixTimeMilliseconds(c.Stamp))),
        "delete" => await Done(kind.DeleteAsync(await kind.GetAsync(second))),
        "erase" => await Done(kind.EraseAsync(first)),
        "list" => (await AllAsync(kind.ListAsync(c.Record))).Sum(record => Worth(record.Value)),
        "top" => (await AllAsync(kind.Index("coins").FindAsync(new() { Descending = true, Limit = (int)c.Amount }))).Sum(match => Worth(match.Value)),
        "count" => await kind.Index("coins").CountAsync(new()),
        "rank" => await kind.Index("coins").RankAsync(first, new() { Descending = true }),
        _ => throw new ArgumentException(c.Op),
    };

    private Task PutAsync()
    {
        snapshot.Value.Coins++;
        return kind.PutAsync(snapshot);
    }

    private static async Task SaveAsync(Session<Rancher> session)
    {
        await session.UpdateAsync(rancher => rancher.Barn["stall 1"].Age++);
        await session.SaveAsync();
    }

    private void Trade(Tx tx)
    {
        var (seller, buyer) = (tx.Edit(sessions[0]), tx.Edit(sessions[1]));
        buyer.Barn["yard"] = seller.Barn["stall 0"];
        seller.Barn.Remove("stall 0");
        Reward(tx, seller);
    }

    private static long Reward(Tx tx, Rancher rancher)
    {
        rancher.Coins += 5;
        tx.Mint("coins", 5, "subsidy");
        return 5;
    }

    private static long Worth(Rancher rancher) => rancher.Coins + rancher.Barn.Values.Sum(cow => cow.Age);

    private static async Task<long> Done(Task task)
    {
        await task;
        return 0;
    }

    private static async Task<List<T>> AllAsync<T>(IAsyncEnumerable<T> stream)
    {
        List<T> items = [];
        await foreach (var item in stream) items.Add(item);
        return items;
    }

    internal sealed class Rancher : IHoldings
    {
        public string Name = "";
        public long Coins;
        public Dictionary<string, Cow> Barn = [];

        public void Assets(Tally tally)
        {
            tally.Add("coins", Coins);
            foreach (var cow in Barn.Values) tally.Add("cow/" + cow.ID, 1);
        }
    }

    internal sealed class Cow
    {
        public string ID = "", Name = "";
        public DateTime Born;
        public long Age;
    }
}
