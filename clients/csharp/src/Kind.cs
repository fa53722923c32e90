using System.Linq.Expressions;
using System.Runtime.CompilerServices;
using Custody.Wire;

namespace Custody;

/// <summary>A set of records whose values are of type T.</summary>
public sealed class Kind<T> where T : class
{
    internal Kind(Holder holder, string name, KindOptions<T> options) => (Holder, Name, Codec) = (holder, Json.Name(name), new(name, holder.Serializer, options));

    /// <summary>The kind's name.</summary>
    public string Name { get; }

    internal Holder Holder { get; }
    internal Codec<T> Codec { get; }

    /// <summary>Returns a top-level member, such as <c>p => p.Position</c>, for a session to read and update by itself. Make it once.</summary>
    public Field<T, TValue> Field<TValue>(Expression<Func<T, TValue>> member) =>
        member.Body is MemberExpression { Expression: ParameterExpression } access && Holder.Serializer.PartOf(typeof(T), access.Member) is { } part
            ? new(part.Name, part.Serializer)
            : throw CustodyException.Invalid($"{member} does not name a stored, top-level member of {typeof(T).Name}");

    /// <summary>Returns the mailbox with this name, whose migrations bring old letters up to date. It does no I/O.</summary>
    public Mailbox<TLetter> Mailbox<TLetter>(string name, params Action<Fields>[] migrations) => new(Holder, Name, Json.Name(name), migrations);

    /// <summary>Returns the index with this name, which must have been declared. It does no I/O.</summary>
    public Index<T> Index(string name) => new(this, Json.Name(name));

    /// <summary>Stores a new record, or throws <see cref="ErrorCode.Exists"/>.</summary>
    public Task CreateAsync(string id, T value, CancellationToken cancel = default) => WriteAsync(Creation(id, value), cancel);

    /// <summary>Reads a record as last saved, held or not, or throws <see cref="ErrorCode.NotFound"/>.</summary>
    public async Task<Snapshot<T>> GetAsync(string id, CancellationToken cancel = default) =>
        new(this, (await Holder.Link.CallAsync<Got>("Get", new { kind = Name, id = Json.Name(id) }, cancel).ConfigureAwait(false)).Record);

    /// <summary>Stores a snapshot's value. It throws <see cref="ErrorCode.Conflict"/> if the record has changed since, or <see cref="ErrorCode.Held"/>.</summary>
    public Task PutAsync(Snapshot<T> snapshot, CancellationToken cancel = default) => WriteAsync(snapshot.Stored.WriteOf(snapshot.Basis, Codec.Encode(snapshot.Value)), cancel);

    /// <summary>Deletes a record under the conditions of <see cref="PutAsync"/>. It throws <see cref="ErrorCode.HasMail"/> while letters wait for it.</summary>
    public Task DeleteAsync(Snapshot<T> snapshot, CancellationToken cancel = default) => WriteAsync(new(snapshot.Basis) { Delete = true }, cancel);

    /// <summary>Streams records in the byte order of their IDs: those that start with a prefix, and come after an ID.</summary>
    public async IAsyncEnumerable<Snapshot<T>> ListAsync(string prefix = "", string after = "", [EnumeratorCancellation] CancellationToken cancel = default)
    {
        object Request(Page last) => new { kind = Name, prefix = Json.Name(prefix), after = last.Next == "" ? Json.Name(after) : last.Next };
        await foreach (var page in Holder.Link.PagesAsync("List", Request, cancel).ConfigureAwait(false))
        {
            foreach (var record in page.Records) yield return new(this, record);
        }
    }

    /// <summary>Takes custody of a record, asking a live holder to hand it over. It throws <c>NotFound</c>, <c>Held</c> or <c>Schema</c>.</summary>
    public Task<Session<T>> ClaimAsync(string id, ClaimOptions<T>? options = null, CancellationToken cancel = default) => Claim(id, null, options ?? new(), cancel);

    /// <summary>Claims a record, and in the same commit creates it with this value if there is none.</summary>
    public Task<Session<T>> ClaimOrCreateAsync(string id, T value, ClaimOptions<T>? options = null, CancellationToken cancel = default) =>
        Claim(id, new { parts = Codec.Encode(value) }, options ?? new(), cancel);

    /// <summary>Streams a record's restore points, newest first, starting with its current state.</summary>
    public async IAsyncEnumerable<RestorePoint> HistoryAsync(string id, [EnumeratorCancellation] CancellationToken cancel = default)
    {
        await foreach (var page in Holder.Link.PagesAsync("ListPoints", last => new { kind = Name, id = Json.Name(id), beforeUs = last.NextUs }, cancel, Link.History).ConfigureAwait(false))
        {
            foreach (var point in page.Points) yield return new(point);
        }
    }

    /// <summary>Returns a record's value at its newest restore point not after a time, or throws <see cref="ErrorCode.NotFound"/>.</summary>
    public async Task<T> AtAsync(string id, DateTimeOffset time, CancellationToken cancel = default) =>
        Codec.Load((await Holder.Link.CallAsync<Got>("GetAt", new { kind = Name, id = Json.Name(id), atUs = Micros.Of(time) }, cancel, Link.History).ConfigureAwait(false)).Record).Value;

    /// <summary>Takes a record by handoff, and removes it for good, with its letters and its history.</summary>
    public Task EraseAsync(string id, CancellationToken cancel = default)
    {
        Scope.CheckOutside(nameof(EraseAsync));
        var request = new { requestId = Link.NewRequestId(), kind = Name, id = Json.Name(id) };
        Task<Reply> AttemptAsync() => Holder.Link.AttemptAsync<Reply>("Erase", request, Link.LongestWait + Link.AttemptTime, default, Link.History);
        return Holder.CommitAsync(() => Holder.Link.DecideAsync(AttemptAsync, Link.Remembered), Link.LongestWait + Holder.Options.Patience, cancel);
    }

    /// <summary>Holds operators and all servers, this one included, to the JSON Schema of a record while this process is live.</summary>
    public Task DeclareAsync(string jsonSchema, CancellationToken cancel = default) => Holder.Catalog.DeclareAsync(Name, "", Codec.Schema, jsonSchema, cancel);

    internal Write Creation(string id, T value) => new(new() { Kind = Name, Id = Json.Name(id) }) { Schema = Codec.Schema, Set = Codec.Encode(value) };

    private Task WriteAsync(Write write, CancellationToken cancel, [CallerMemberName] string call = "")
    {
        Scope.CheckOutside(call);
        return Holder.CommitAsync(new() { Writes = { write } }, cancel);
    }

    private Task<Session<T>> Claim(string id, object? create, ClaimOptions<T> options, CancellationToken cancel, [CallerMemberName] string call = "")
    {
        Scope.CheckOutside(call);
        cancel.ThrowIfCancellationRequested();
        var (wait, wanted, mail, knownRules) = (options.Wait, options.OnWanted, options.OnMail, Holder.Catalog.RulesOf(Name, Codec.Schema)?.Id);
        if (wait < TimeSpan.Zero || wait > Link.LongestWait) throw CustodyException.Invalid("Wait must be from 0 to 30 s");
        var request = new { requestId = Link.NewRequestId(), holder = Holder.Handle, kind = Name, id = Json.Name(id), schema = Codec.Schema, waitMs = (int)wait.TotalMilliseconds, create, knownRules };
        return Task.Run(async () =>
        {
            var claim = Holder.ClaimAsync(Name, id, request, wait, reply =>
            {
                var (value, stored) = Codec.Load(reply.Record);
                Codec.Validate(value);
                return new Session<T>(this, reply, stored, wanted, mail);
            });
            if (await Waits.EndsAsync(claim, wait + Holder.Options.Patience, cancel)) return await claim;
            _ = claim.ContinueWith(late => late.Result.Lose("nobody waited for its claim"), default, TaskContinuationOptions.OnlyOnRanToCompletion, TaskScheduler.Default);
            cancel.ThrowIfCancellationRequested();
            throw CustodyException.About(ErrorCode.Unavailable, Name, id, "the claim has had no answer in time");
        }, CancellationToken.None);
    }
}

/// <summary>A record as last saved.</summary>
public class Snapshot<T> where T : class
{
    internal Snapshot(Kind<T> kind, Record record)
    {
        (Id, Version, Holder) = (record.Id, record.Version, record.Holder);
        (Value, Stored) = kind.Codec.Load(record);
        Basis = new() { Kind = kind.Name, Id = Id, Version = Version, Stamp = record.Stamp };
    }

    /// <summary>The record's ID.</summary>
    public string Id { get; }

    /// <summary>Is raised by every change, claim and release.</summary>
    public long Version { get; }

    /// <summary>The server that holds the record, or "". That server may have newer values in memory.</summary>
    public string Holder { get; }

    /// <summary>The caller's own copy, to read, or to change for <see cref="Kind{T}.PutAsync"/>.</summary>
    public T Value { get; set; }

    internal Stored Stored { get; }
    internal Basis Basis { get; }
}

/// <summary>A stored state of a record that is kept.</summary>
public sealed class RestorePoint
{
    private readonly Point point;

    internal RestorePoint(Point point) => this.point = point;

    /// <summary>The record's version.</summary>
    public long Version => point.Version;

    /// <summary>When it was stored.</summary>
    public DateTimeOffset At => Micros.ToTime(point.AtUs);

    /// <summary>The ID of the logged commit that stored it, or "".</summary>
    public string Commit => point.Commit;

    /// <summary>The operation that stored it, if that is known.</summary>
    public string Name => point.Name;

    /// <summary>The server that stored it, if that is known.</summary>
    public string Server => point.Server;

    /// <summary>Whether the record was deleted at this point.</summary>
    public bool Deleted => point.Deleted;
}
