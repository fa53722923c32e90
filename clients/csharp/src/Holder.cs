using Custody.Wire;

namespace Custody;

/// <summary>This process's lease, and the background work for all its sessions.</summary>
internal sealed class Holder : IDisposable
{
    private const int MaxChecks = 1000;
    private readonly Dictionary<string, Session> sessions = [];
    private readonly HashSet<Session> unverified = [];
    private readonly HashSet<PendingClaim> claiming = [];
    private readonly HashSet<Task> work = [];
    private readonly CancellationTokenSource stopping = new();
    private readonly Task syncing;
    private bool closing;
    private long heeded;

    public Holder(Link link, CustodyOptions options, Registered registered)
    {
        (Link, Options, Handle) = (link, options, registered.Holder);
        (Committer, Callbacks) = (new(link, Handle), new(options));
        Catalog = new(link, Handle, Callbacks);
        syncing = Task.Run(() => KeepSyncingAsync(TimeSpan.FromMilliseconds(registered.HeartbeatMs)));
        _ = Task.Run(KeepSavingAsync);
        AppDomain.CurrentDomain.ProcessExit += SaveAtExit;
    }

    public Link Link { get; }
    public CustodyOptions Options { get; }
    public string Handle { get; }
    public Committer Committer { get; }
    public Callbacks Callbacks { get; }
    public Catalog Catalog { get; }
    public ISerializer Serializer => Options.Serializer!;

    /// <summary>Is held while a transaction joins its sessions' lines, so that no two wait for each other.</summary>
    public object Joining { get; } = new();

    public void Dispose()
    {
        AppDomain.CurrentDomain.ProcessExit -= SaveAtExit;
        stopping.Cancel();
        Link.Dispose();
    }

    /// <summary>Starts work that a shutdown waits for.</summary>
    public Task<T> Start<T>(Func<Task<T>> start)
    {
        var task = Task.Run(start);
        lock (work) work.Add(task);
        _ = task.ContinueWith(ended => { lock (work) work.Remove(ended); }, default, TaskContinuationOptions.ExecuteSynchronously, TaskScheduler.Default);
        return task;
    }

    /// <summary>Commits a transaction that has no session.</summary>
    public Task CommitAsync(Transaction transaction, CancellationToken cancel) => CommitAsync(() => Committer.CommitAsync(transaction), Options.Patience, cancel);

    public Task CommitAsync<T>(Func<Task<T>> begin, TimeSpan patience, CancellationToken cancel)
    {
        cancel.ThrowIfCancellationRequested();
        var commit = Start(begin);
        return Task.Run(() => Waits.OutcomeAsync(commit, patience, cancel), CancellationToken.None);
    }

    /// <summary>Takes a claim to its outcome, whether or not the game still waits for it.</summary>
    public async Task<TSession> ClaimAsync<TSession>(string kind, string id, object request, TimeSpan wait, Func<Claimed, TSession> open) where TSession : Session
    {
        var pending = new PendingClaim(kind, id);
        lock (sessions)
        {
            if (closing) throw Link.Closed();
            claiming.Add(pending);
        }
        Claimed? reply = null;
        try
        {
            reply = await Link.RepeatAsync(() => Link.AttemptAsync<Claimed>("Claim", request, wait + Link.AttemptTime, default), Link.Remembered, default);
            Catalog.Learn(reply.Rules);
            var session = open(reply);
            lock (sessions)
            {
                if (closing) throw Link.Closed();
                session.Unique = pending.Unique ?? session.Unique;
                sessions.Add(session.Lease, session);
                unverified.Add(session);
            }
            if (reply.HasMail) session.AnnounceMail();
            return session;
        }
        catch when (reply is not null)
        {
            await SurrenderAsync(reply.Lease);
            throw;
        }
        finally
        {
            lock (sessions) claiming.Remove(pending);
            pending.Ended.SetResult(true);
        }
    }

    public void Forget(Session session)
    {
        lock (sessions)
        {
            sessions.Remove(session.Lease);
            unverified.Remove(session);
        }
    }

    /// <summary>Gives up a claim without saving. The task waits for as long as a call would, and the request goes on until the client closes.</summary>
    public Task<bool> SurrenderAsync(string lease) => Waits.EndsAsync(
        Task.Run(() => Link.RepeatAsync(() => Link.AttemptAsync<Reply>("Surrender", new { lease }, Link.AttemptTime, default), TimeSpan.MaxValue, default)), Options.Patience);

    public async Task CloseAsync()
    {
        Session[] all;
        lock (sessions) (closing, all) = (true, [.. sessions.Values]);
        await Waits.EndsAsync(FinishAsync(all), Options.Grace + Options.Patience);
        foreach (var session in all) session.Lose("the client closed before it could be released");
        stopping.Cancel();
        await syncing; // a later Sync would revive the lease
        await Waits.EndsAsync(Link.CallAsync<Reply>("RetireHolder", new { holder = Handle }, default), TimeSpan.FromSeconds(2));
        Dispose();
        var unsaved = all.Where(session => session.Unsaved).Select(session => session.Ended.Result).ToList();
        if (unsaved.Count > 0) throw new CustodyException(ErrorCode.Lost, $"custody: {unsaved.Count} sessions could not be saved", new AggregateException(unsaved));
    }

    /// <summary>Gives the sessions up, and waits for all work, which includes what OnWanted has started.</summary>
    private async Task FinishAsync(Session[] all)
    {
        var ending = all.Select(session => session.GiveUpAsync(ErrorCode.Released)).ToList();
        do
        {
            await Task.WhenAny(Task.WhenAll(ending));
            lock (work) ending = [.. work.Where(task => !task.IsCompleted)];
        }
        while (ending.Count > 0);
    }

    /// <summary>Saves and does not close, because the game's own handlers may still use their sessions.</summary>
    private void SaveAtExit(object? sender, EventArgs e)
    {
        Session[] all;
        lock (sessions) all = [.. sessions.Values];
        var saves = Task.WhenAll(all.Select(session => Task.Run(session.FlushAsync)));
        // The game's thread, on which OnError runs, may have stopped.
        if (!saves.Wait(TimeSpan.FromSeconds(5)) || saves.Result.Contains(false)) Console.Error.WriteLine("custody: the process exited before every session was saved");
    }

    private async Task KeepSavingAsync()
    {
        while (await PauseAsync(Options.Autosave))
        {
            Session[] all;
            lock (sessions) all = [.. sessions.Values];
            foreach (var session in all.Where(session => session.Unsaved)) _ = Task.Run(session.AutosaveAsync);
        }
    }

    private async Task<bool> PauseAsync(TimeSpan time)
    {
        await Task.WhenAny(Task.Delay(time, stopping.Token));
        return !stopping.IsCancellationRequested;
    }

    private async Task KeepSyncingAsync(TimeSpan heartbeat)
    {
        var time = heartbeat + TimeSpan.FromSeconds(Math.Max(2, Options.Lease.TotalSeconds / 3));
        var (cursor, failures) = ("", 0);
        var heeding = Task.CompletedTask;
        while (!stopping.IsCancellationRequested)
        {
            List<Session> due;
            lock (sessions)
            {
                due = [.. unverified.Take(MaxChecks)];
                unverified.ExceptWith(due);
            }
            try
            {
                var checks = due.ConvertAll(session => session.Basis);
                var rules = new { ids = Catalog.RuleIds.Take(MaxChecks).ToList() };
                var reply = await Link.AttemptAsync<Synced>("Sync", new { holder = Handle, cursor, checks, rules, heeded = Interlocked.Read(ref heeded) }, time, stopping.Token);
                (cursor, failures) = (reply.Cursor, 0);
                reply.Rules.ForEach(Catalog.Learn);
                if (reply.CheckAll) _ = Catalog.DeclareAgainAsync(stopping.Token);
                lock (sessions)
                {
                    if (reply.CheckAll) unverified.UnionWith(sessions.Values);
                    reply.Sessions.ForEach(Obey);
                }
                if (reply.Redefinition is { } asked && heeding.IsCompleted) heeding = HeedAsync(asked);
            }
            catch (Exception error)
            {
                if (failures == 0 && !stopping.IsCancellationRequested) Callbacks.Report(error);
                cursor = "";
                await PauseAsync(TimeSpan.FromMilliseconds(Waits.Pause(failures++, 2 + (int)Math.Min(500, heartbeat.TotalMilliseconds / 2))));
            }
        }
    }

    /// <summary>Makes way for a new unique index. If a save fails, the next Sync asks again.</summary>
    private async Task HeedAsync(Redefinition asked)
    {
        Session[] affected;
        lock (sessions)
        {
            affected = [.. sessions.Values.Where(session => session.KindName == asked.Kind)];
            foreach (var claim in claiming.Where(claim => claim.Kind == asked.Kind)) claim.Unique = asked.UniqueFields;
        }
        var saved = await Task.WhenAll(affected.Select(session => Task.Run(() => session.AdoptAsync(asked.UniqueFields))));
        if (saved.All(done => done)) Interlocked.Exchange(ref heeded, asked.Id);
    }

    /// <summary>The caller has the lock. A session's own lock is left to another thread, since an update's function may have it.</summary>
    private void Obey(SessionState state)
    {
        if (!sessions.TryGetValue(state.Lease, out var session))
        {
            if (state.Wanted) _ = SurrenderStrayAsync(state.Lease, [.. claiming.Where(claim => claim.Kind == state.Kind && claim.Id == state.Id)]);
            return;
        }
        if (state.Lost) _ = Task.Run(session.LoseAfterWriteAsync);
        if (state.Wanted) _ = session.GiveUpAsync(ErrorCode.HandedOff);
        if (state.Mail) session.AnnounceMail();
    }

    /// <summary>A lease that no session has may be that of a claim whose reply is on its way, but not of one that begins later.</summary>
    private async Task SurrenderStrayAsync(string lease, PendingClaim[] claims)
    {
        await Task.WhenAll(claims.Select(claim => claim.Ended.Task));
        lock (sessions)
        {
            if (!sessions.ContainsKey(lease)) _ = SurrenderAsync(lease);
        }
    }

    /// <summary>A claim that has no outcome yet, and the unique fields that were announced meanwhile.</summary>
    private sealed class PendingClaim(string kind, string id)
    {
        public string Kind { get; } = kind;
        public string Id { get; } = id;
        public TaskCompletionSource<bool> Ended { get; } = Waits.Signal<bool>();
        public UniqueFields? Unique { get; set; }
    }
}
