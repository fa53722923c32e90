using Custody.Wire;

namespace Custody;

/// <summary>One run of a transaction's function. Nothing that it stages reaches a session or the database before the commit.</summary>
public sealed class Tx
{
    private readonly Holder holder;
    private readonly Dictionary<Session, Member> members;
    private readonly Dictionary<(string Kind, string Id), Draft> records = [];
    private readonly Dictionary<(string Kind, string Id), Basis> reads = [];
    private readonly List<Action> unchanged = [];
    private readonly Transaction plan = new();
    private readonly Strand strand;
    private readonly CancellationToken stopped;
    private volatile Exception? failure;
    private volatile bool finished;

    internal Tx(Holder holder, IEnumerable<Session> sessions, CancellationToken stopped)
    {
        (this.holder, this.stopped, strand) = (holder, stopped, new(holder.Callbacks, Fail));
        members = sessions.ToDictionary(session => session, session => new Member(session, session.Memory.All));
    }

    internal bool Committed { get; set; }
    internal IReadOnlyCollection<Member> Members => members.Values;
    internal IReadOnlyCollection<Basis> Reads => reads.Values;

    /// <summary>Returns the value of one of the transaction's sessions, to be changed in place until the function ends.</summary>
    public T Edit<T>(Session<T> session) where T : class => Locked(() => (T)DraftOf(session).Value);

    /// <summary>Replaces the value of one of the transaction's sessions, as for an immutable type.</summary>
    public void Set<T>(Session<T> session, T value) where T : class => Locked(() => DraftOf(session).Value = value);

    /// <summary>Releases a session with the commit.</summary>
    public void Release(Session session) => Locked(() => MemberOf(session).Released = true);

    /// <summary>Deletes a session's record with the commit.</summary>
    public void Delete<T>(Session<T> session) where T : class => Locked(() => DraftOf(session).Deleted = true);

    /// <summary>
    /// Returns the value of a record that nobody holds, to be read or changed in place, or throws <see cref="ErrorCode.NotFound"/>.
    /// If the record changes before the commit, the function runs again.
    /// </summary>
    public async Task<T> EditAsync<T>(Kind<T> kind, string id) where T : class => (T)(await DraftAsync(kind, id)).Value;

    /// <summary>Replaces the value of a record that nobody holds, as for an immutable type.</summary>
    public async Task SetAsync<T>(Kind<T> kind, string id, T value) where T : class => (await DraftAsync(kind, id)).Value = value;

    /// <summary>Deletes a record that nobody holds, with the commit.</summary>
    public async Task DeleteAsync<T>(Kind<T> kind, string id) where T : class => (await DraftAsync(kind, id)).Deleted = true;

    /// <summary>Creates a record with the commit, which is <see cref="ErrorCode.Exists"/> if there is one. To change it afterwards, use <see cref="EditAsync"/>.</summary>
    public void Create<T>(Kind<T> kind, string id, T value) where T : class => Locked(() =>
    {
        if (records.ContainsKey((kind.Name, id))) throw CustodyException.About(ErrorCode.Invalid, kind.Name, id, "the transaction has already read or created that record");
        var write = kind.Creation(id, value);
        MustStay(value, $"the value of {kind.Name} \"{id}\" was changed after Create");
        return records[(kind.Name, id)] = new(kind.Codec.Decode(write.Set), null, draft => kind.Codec.Encode((T)draft), write.On, new([], kind.Codec.Schema));
    });

    /// <summary>Posts a letter with the commit, which is <see cref="ErrorCode.NotFound"/> if there is no such record.</summary>
    public void Send<T>(Mailbox<T> mailbox, string to, T value) => Locked(() =>
    {
        var send = mailbox.Sending(to, value);
        send.Assets = Tally.Of(value);
        MustStay(value, $"the letter to \"{to}\" was changed after Send");
        plan.Sends.Add(send);
        return send;
    });

    /// <summary>Removes a letter with the commit, and returns a copy of its value. Of two takers, the commit of one is <see cref="ErrorCode.NotFound"/>.</summary>
    public T Take<T>(Letter<T> letter) => Locked(() =>
    {
        var (value, from) = (letter.Open(), letter.Address);
        plan.Takes.Add(new(from.Kind, from.Id, from.Mailbox) { LetterId = letter.Id, Assets = Tally.Of(value) });
        return value;
    });

    /// <summary>Tells the guard that the transaction makes an amount of an asset.</summary>
    public void Mint(string asset, long amount, string reason) => Declare(plan.Mints, asset, amount, reason);

    /// <summary>Tells the guard that the transaction destroys an amount of an asset.</summary>
    public void Burn(string asset, long amount, string reason) => Declare(plan.Burns, asset, amount, reason);

    /// <summary>Fails the run, or reports the error if the run is over.</summary>
    internal void Fail(Exception error)
    {
        if (finished) holder.Callbacks.Report(error);
        else failure ??= error;
    }

    /// <summary>Runs the function in the game's context, and returns its result with what it staged apart from its sessions.</summary>
    internal async Task<(T Result, Transaction Plan)> RunAsync<T>(Func<Tx, Task<T>> function, Once? once)
    {
        var staged = Waits.Signal<T>();
        async Task<T> CallAsync()
        {
            stopped.ThrowIfCancellationRequested();
            Scope.Transaction.Value = this;
            return await function(this);
        }
        // The values are encoded as the function ends, since the game may go on to change the objects that it has put in them.
        void Finish(Task<T> ended)
        {
            try
            {
                finished = true;
                var result = ended.GetAwaiter().GetResult();
                if (failure is not null) throw failure;
                if (!strand.Idle) throw CustodyException.Invalid("the transaction's function ended before the work that it started; await every call, which List.ForEach does not");
                Stage();
                if (once is not null) plan.Once = new(once.Key, once.Request, holder.Serializer.Encode(result));
                staged.SetResult(result);
            }
            catch (Exception error)
            {
                staged.SetException(error);
            }
        }
        strand.Post(_ => CallAsync().ContinueWith(ended => strand.Between(() => Finish(ended)), default, TaskContinuationOptions.ExecuteSynchronously, TaskScheduler.Default), null);
        if (!await Waits.EndsAsync(staged.Task, Timeout.InfiniteTimeSpan, stopped))
        {
            finished = true;
            stopped.ThrowIfCancellationRequested();
        }
        return (await staged.Task, plan);
    }

    private void Stage()
    {
        unchanged.ForEach(check => check());
        foreach (var member in members.Values)
        {
            if (member.Draft is { Deleted: false } draft) member.Parts = draft.Encode(draft.Value);
            member.Draft?.Count();
        }
        foreach (var draft in records.Values)
        {
            var (on, stored) = (draft.On!, draft.Stored!);
            if (draft.Deleted && on.Version == 0) continue;
            var parts = draft.Deleted ? stored.Parts : draft.Encode(draft.Value);
            draft.Count();
            if (draft.Deleted || on.Version == 0 || Stored.Changes(stored.Parts, parts).Count > 0) plan.Writes.Add(draft.Finish(stored.WriteOf(on, parts)));
        }
        var written = plan.Writes.Select(write => (write.On.Kind, write.On.Id)).ToHashSet();
        plan.Checks.AddRange(reads.Values.Where(on => !written.Contains((on.Kind, on.Id))));
    }

    /// <summary>Its awaits come back to the function's context, so that the caller goes on before the read counts as ended.</summary>
    private async Task<Draft> DraftAsync<T>(Kind<T> kind, string id) where T : class
    {
        var key = (kind.Name, id);
        if (Locked(() => records.GetValueOrDefault(key)) is not { } draft)
        {
            strand.OperationStarted();
            try
            {
                var read = await kind.GetAsync(id, stopped);
                draft = Locked(() =>
                {
                    reads.TryAdd(key, read.Basis);
                    records.TryAdd(key, new(read.Value, Tally.Of(read.Value), value => kind.Codec.Encode((T)value), reads[key], read.Stored));
                    return records[key];
                });
            }
            catch (CustodyException error) when (error.Code == ErrorCode.NotFound)
            {
                // The function may act on the record's absence, so that is a read too.
                Locked(() => reads.TryAdd(key, new() { Kind = kind.Name, Id = id }));
                throw;
            }
            finally
            {
                strand.OperationCompleted();
            }
        }
        return draft.Deleted ? throw CustodyException.About(ErrorCode.NotFound, kind.Name, id, "the transaction has deleted it") : draft;
    }

    private Draft DraftOf<T>(Session<T> session) where T : class
    {
        var member = MemberOf(session);
        if (member.Draft is not null) return member.Draft;
        var value = session.Codec.Decode(member.Parts);
        return member.Draft = new(value, Tally.Of(value), draft => session.Codec.Encode((T)draft));
    }

    private Member MemberOf(Session session) =>
        members.GetValueOrDefault(session) ?? throw CustodyException.Invalid($"session \"{session.Id}\" is not among those given to the transaction");

    private void MustStay<T>(T value, string complaint)
    {
        var text = holder.Serializer.Describe(value);
        unchanged.Add(() =>
        {
            if (holder.Serializer.Describe(value) != text) throw CustodyException.Invalid($"{complaint}; finish it first");
        });
    }

    private void Declare(List<Tallied> list, string asset, long amount, string reason) => Locked(() =>
    {
        list.Add(new(Json.Name(asset), amount, Json.Name(reason)));
        return list;
    });

    private T Locked<T>(Func<T> call)
    {
        lock (strand.Gate) return finished ? throw CustodyException.Invalid("the transaction has finished") : call();
    }

    /// <summary>A session in the transaction.</summary>
    internal sealed class Member(Session session, Parts parts)
    {
        public Session Session { get; } = session;
        public Parts Parts { get; set; } = parts;
        public Draft? Draft { get; set; }
        public bool Released { get; set; }
        public bool Ends => Released || Draft?.Deleted == true;

        /// <summary>Returns null if there is nothing to write. The caller has the session's slot.</summary>
        public Write? Write()
        {
            if (Session.WriteOf(Parts, always: Ends) is not { } write) return null;
            write.Release = Released;
            return Draft?.Finish(write) ?? write;
        }
    }

    /// <summary>A value that the function has been given. That of a record without a session also has its basis.</summary>
    internal sealed class Draft(object value, Assets? before, Func<object, Parts> encode, Basis? on = null, Stored? stored = null)
    {
        private Assets? after;

        public object Value { get; set; } = value;
        public bool Deleted { get; set; }
        public Func<object, Parts> Encode { get; } = encode;
        public Basis? On { get; } = on;
        public Stored? Stored { get; } = stored;

        public void Count() => after = Deleted ? null : Tally.Of(Value);

        public Write Finish(Write write)
        {
            if (Deleted) write = new(write.On) { Delete = true };
            (write.AssetsBefore, write.AssetsAfter) = (before, after);
            return write;
        }
    }
}
