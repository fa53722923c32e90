using System.Collections.Concurrent;
using System.Diagnostics.CodeAnalysis;
using System.Text;
using System.Text.RegularExpressions;

namespace Custody.Tests;

/// <summary>Stands for a game in the suite that clients/README.md describes.</summary>
internal sealed class Driver(ISerializer serializer)
{
    private static readonly UTF8Encoding Utf8 = new(false);
    private static readonly StreamWriter Output = new(Console.OpenStandardOutput(), Utf8) { AutoFlush = true };
    private readonly ConcurrentDictionary<long, Session<Account>> sessions = new();
    private readonly ConcurrentDictionary<long, Session<Veteran>> veteranSessions = new();
    private readonly ConcurrentDictionary<long, Session<Dictionary<string, object?>>> looseSessions = new();
    private readonly ConcurrentDictionary<long, Snapshot<Account>> snapshots = new();
    private readonly ConcurrentDictionary<long, Inbox> inboxes = new();
    private CustodyClient client = null!;
    private TimeSpan patience;
    private Kind<Account> accounts = null!;
    private Kind<Veteran> veterans = null!;
    private Mailbox<Account> parcels = null!;

    public void Run()
    {
        using var input = new StreamReader(Console.OpenStandardInput(), Utf8);
        while (input.ReadLine() is { } line)
        {
            var c = serializer.ReadMessage<Command>(line)!;
            if (c.Op == "tx") inboxes[c.Id] = new();
            if (c.In == 0) _ = AnswerAsync(c, () => DoAsync(c));
            else if (inboxes.TryGetValue(c.In, out var inbox)) inbox.Add(c);
        }
    }

    private static string CodeOf(Exception error) => error is CustodyException known ? Regex.Replace(known.Code.ToString(), "(?<=.)([A-Z])", "_$1").ToLowerInvariant() : "thrown";

    private static async Task<List<T>> AllAsync<T>(IAsyncEnumerable<T> items)
    {
        var all = new List<T>();
        await foreach (var item in items) all.Add(item);
        return all;
    }

    private static void Assign(Purses to, Command c) => (to.Stamp, to.Purse, to.Stash, to.Bag, to.Worn) = (c.Value!.Stamp, c.Value.Purse, c.Value.Stash, c.Value.Bag, c.Value.Worn);

    private static Task UpdateAsync<T>(Session<T> session, Command c) where T : Purses => session.UpdateAsync(value =>
    {
        if (value.Stamp != c.Stamp) throw new InvalidOperationException($"the stamp is {value.Stamp}, not {c.Stamp}");
        Assign(value, c);
    });

    private void Say(Reply reply)
    {
        var line = serializer.WriteMessage(reply);
        lock (Output) Output.WriteLine(line);
    }

    /// <summary>Replies to a command, and returns its failure.</summary>
    private async Task<Exception?> AnswerAsync(Command c, Func<Task<Reply?>> work)
    {
        try
        {
            var reply = await work() ?? new();
            reply.Id = c.Id;
            Say(reply);
            return null;
        }
        catch (Exception error)
        {
            Say(new() { Id = c.Id, Error = CodeOf(error), Message = error.ToString() });
            return error;
        }
    }

    private Session SessionOf(long number) => sessions.TryGetValue(number, out var session) ? session : looseSessions.TryGetValue(number, out var loose) ? loose : veteranSessions[number];

    private async Task<Reply?> DoAsync(Command c)
    {
        switch (c.Op, c.Kind)
        {
            case ("connect", _): await ConnectAsync(c); break;
            case ("close", _): await client.CloseAsync(); break;
            case ("create", _): await accounts.CreateAsync(c.Record, c.Value!); break;
            case ("get", "veteran"): return new() { Value = (await veterans.GetAsync(c.Record)).Value };
            case ("get", _):
                var snapshot = await accounts.GetAsync(c.Record);
                if (c.Keep) snapshots[c.Id] = snapshot;
                return new() { Value = snapshot.Value };
            case ("put", _):
                snapshots[c.Snapshot].Value = c.Value!;
                await accounts.PutAsync(snapshots[c.Snapshot]);
                break;
            case ("list", _): return new() { Values = (await AllAsync(client.Kind<Roster>("roster").ListAsync())).ConvertAll(record => record.Value) };
            case ("letters", "roster"): return await LettersAsync(client.Kind<Roster>("roster").Mailbox<Roster>("notes"), c);
            case ("letters", _): return await LettersAsync(parcels, c);
            case ("claim", "veteran"): return await ClaimAsync(veterans, veteranSessions, null, c);
            case ("claim", _): return await ClaimAsync(accounts, sessions, c.Value, c);
            case ("view", _): return new() { Value = sessions[c.Session].Read() };
            case ("update", _): await (sessions.TryGetValue(c.Session, out var session) ? UpdateAsync(session, c) : UpdateAsync(veteranSessions[c.Session], c)); break;
            case ("declare", _): await client.Kind<object>("loose").DeclareAsync(c.Json!); break;
            case ("hold", _): looseSessions[c.Id] = await client.Kind<Dictionary<string, object?>>("loose").ClaimAsync(c.Record); break;
            case ("assign", _) when c.Json is null: await looseSessions[c.Session].UpdateAsync(value => { value.Remove(c.Field); }); break;
            case ("assign", _): await looseSessions[c.Session].UpdateAsync(value => { value[c.Field] = serializer.Read<object?>(c.Json); }); break;
            case ("save", _): await SessionOf(c.Session).SaveAsync(); break;
            case ("release", _): await SessionOf(c.Session).ReleaseAsync(); break;
            case ("tx", _): return await TransactAsync(c);
            case ("copy", _): await CopyAsync(c.Record); break;
            default: throw new InvalidOperationException($"unknown command {c.Op}");
        }
        return null;
    }

    private async Task ConnectAsync(Command c)
    {
        static TimeSpan Or(long ms, TimeSpan usual) => ms == 0 ? usual : TimeSpan.FromMilliseconds(ms);
        var o = new CustodyOptions { Urls = c.Urls, Token = c.Token, Name = c.Name, Serializer = serializer, TrustedRoot = c.Ca is null ? null : new(c.Ca) };
        (o.Lease, o.Autosave, o.Grace, o.Patience) = (Or(c.LeaseMs, o.Lease), Or(c.AutosaveMs, o.Autosave), Or(c.GraceMs, o.Grace), Or(c.PatienceMs, o.Patience));
        (client, patience) = (await CustodyClient.ConnectAsync(o), o.Patience);
        accounts = client.Kind<Account>("account");
        veterans = client.Kind<Veteran>("veteran", new() { Migrations = [fields => fields.Rename("Gold", "Purse")] });
        parcels = accounts.Mailbox<Account>("parcels");
    }

    private static async Task<Reply> LettersAsync<T>(Mailbox<T> mailbox, Command c)
    {
        var letters = await AllAsync(mailbox.ListAsync(c.Record));
        return new() { Ids = letters.ConvertAll(letter => letter.Id), Values = letters.ConvertAll(letter => letter.Value) };
    }

    private async Task<Reply> ClaimAsync<T>(Kind<T> kind, ConcurrentDictionary<long, Session<T>> held, T? initial, Command c) where T : Purses
    {
        var options = new ClaimOptions<T>
        {
            OnWanted = _ =>
            {
                Say(new() { Id = c.Id, Event = "wanted" });
                return Task.CompletedTask;
            },
            OnMail = async _ =>
            {
                Say(new() { Id = c.Id, Event = "mail" });
                await Task.Delay(20);
                Say(new() { Id = c.Id, Event = "mail done" });
            },
        };
        if (!c.Wait || patience < options.Wait) options.Wait = c.Wait ? patience : TimeSpan.Zero;
        var session = held[c.Id] = await (initial is null ? kind.ClaimAsync(c.Record, options) : kind.ClaimOrCreateAsync(c.Record, initial, options));
        _ = session.Ended.ContinueWith(ended => Say(new() { Id = c.Id, Event = "ended", Error = CodeOf(ended.Result) }), TaskScheduler.Default);
        return new() { Value = session.Read() };
    }

    private async Task CopyAsync(string id)
    {
        var samples = client.Kind<Sample>("sample");
        var sample = (await samples.GetAsync(id)).Value;
        await samples.CreateAsync($"{id} copy", sample);
        if (sample.Inner is null) return;
        var session = await samples.ClaimAsync(id);
        await session.UpdateAsync(value => value.Inner!.Count++);
        await session.ReleaseAsync();
    }

    private async Task<Reply> TransactAsync(Command c)
    {
        try
        {
            var members = c.Sessions.Select(SessionOf);
            var inbox = inboxes[c.Id];
            Task<long> Function(Tx tx) => FollowAsync(tx, c.Id, inbox);
            return new() { Result = await (c.Key is null ? client.TxAsync(members, Function) : client.OnceAsync(c.Key, c.Key, members, Function)) };
        }
        finally
        {
            inboxes.TryRemove(c.Id, out _);
        }
    }

    private async Task<long> FollowAsync(Tx tx, long id, Inbox inbox)
    {
        Say(new() { Id = id, Event = "run" });
        var drafts = new Dictionary<long, Account>();
        Exception? last = null;
        while (true)
        {
            var c = await inbox.NextAsync();
            if (c.Op == "return") return c.Result;
            if (c.Op == "throw") throw c.Code && last is not null ? last : new InvalidOperationException("the function failed");
            if (c.Detach) new List<string> { c.Record }.ForEach(async record => Assign(await tx.EditAsync(accounts, record), c));
            else last = await AnswerAsync(c, () => StageAsync(tx, drafts, c)) ?? last;
        }
    }

    private async Task<Reply?> StageAsync(Tx tx, Dictionary<long, Account> drafts, Command c)
    {
        switch (c.Op)
        {
            case "edit": return new() { Value = drafts[c.Id] = c.Session == 0 ? await tx.EditAsync(accounts, c.Record) : tx.Edit(sessions[c.Session]) };
            case "add": tx.Create(accounts, c.Record, drafts[c.Id] = c.Value!); break;
            case "set": Assign(drafts[c.Of], c); break;
            case "send": tx.Send(parcels, c.Record, c.Value!); break;
            case "take":
                var letter = (await AllAsync(parcels.ListAsync(c.Record))).Find(letter => letter.Id == c.Letter);
                return new() { Value = tx.Take(letter ?? throw new CustodyException(ErrorCode.NotFound, "no such letter")) };
            case "mint" when c.Amount < 0: tx.Burn("gold", -c.Amount, "test"); break;
            case "mint": tx.Mint("gold", c.Amount, "test"); break;
            default: return await DoAsync(c);
        }
        return null;
    }

    [SuppressMessage("Design", "CA1001", Justification = "The semaphore's wait handle is never made.")]
    private sealed class Inbox
    {
        private readonly ConcurrentQueue<Command> commands = new();
        private readonly SemaphoreSlim ready = new(0);

        public void Add(Command c)
        {
            commands.Enqueue(c);
            ready.Release();
        }

        public async Task<Command> NextAsync()
        {
            await ready.WaitAsync();
            commands.TryDequeue(out var c);
            return c!;
        }
    }
}
