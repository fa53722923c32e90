using System.Runtime.CompilerServices;
using Custody.Wire;

namespace Custody;

/// <summary>Carries letters to the records of one kind, whoever holds them. <see cref="Tx.Take"/> removes a letter.</summary>
public sealed class Mailbox<T>
{
    private const string Bare = "value";
    private readonly Holder holder;
    private readonly string kind;
    private readonly Codec<T> codec;

    internal Mailbox(Holder holder, string kind, string name, Action<Fields>[] migrations) =>
        (this.holder, this.kind, Name, codec) = (holder, kind, name, new(kind, holder.Serializer, new() { Migrations = migrations }));

    /// <summary>The mailbox's name.</summary>
    public string Name { get; }

    /// <summary>Posts a letter by itself, or throws <see cref="ErrorCode.NotFound"/> if there is no such record.</summary>
    public Task SendAsync(string to, T value, CancellationToken cancel = default)
    {
        Scope.CheckOutside(nameof(SendAsync));
        return holder.CommitAsync(new() { Sends = { Sending(to, value) } }, cancel);
    }

    /// <summary>Streams the letters that wait for a record, oldest first. If some cannot be read, it throws <see cref="ErrorCode.Schema"/> after all the others.</summary>
    public async IAsyncEnumerable<Letter<T>> ListAsync(string id, [EnumeratorCancellation] CancellationToken cancel = default)
    {
        CustodyException? unread = null;
        await foreach (var page in holder.Link.PagesAsync("ListMail", last => new { kind, id = Json.Name(id), mailbox = Name, after = last.Next }, cancel).ConfigureAwait(false))
        {
            foreach (var stored in page.Letters)
            {
                Letter<T> letter;
                try
                {
                    var text = Migrate(stored);
                    letter = new(new(kind, id, Name), stored, () => holder.Serializer.Read<T>(text));
                }
                catch (Exception cause)
                {
                    unread ??= CustodyException.About(ErrorCode.Schema, kind, id, $"letter {stored.Id} in {Name} cannot be read: {cause.Message}", cause);
                    continue;
                }
                yield return letter;
            }
        }
        if (unread is not null) throw unread;
    }

    /// <summary>Holds all senders to the JSON Schema of a letter while this process is live.</summary>
    public Task DeclareAsync(string jsonSchema, CancellationToken cancel = default) => holder.Catalog.DeclareAsync(kind, Name, codec.Schema, jsonSchema, cancel);

    internal Mail Sending(string to, T value) => new(kind, Json.Name(to), Name) { Schema = codec.Schema, Value = holder.Serializer.Encode(value) };

    private string Migrate(Letter letter)
    {
        if (letter.Schema == codec.Schema) return letter.Value;
        var members = holder.Serializer.Split(letter.Value);
        var parts = codec.Migrate(members ?? new() { [Bare] = letter.Value }, letter.Schema);
        return members is null && parts.Count == 1 && parts.TryGetValue(Bare, out var bare) ? bare : holder.Serializer.Join(parts);
    }
}

/// <summary>A letter that waits.</summary>
public sealed class Letter<T>
{
    internal Letter(Mail address, Letter stored, Func<T> open) => (Address, Id, Sent, Open, Value) = (address, stored.Id, Micros.ToTime(stored.SentUs), open, open());

    /// <summary>The letter's ID.</summary>
    public string Id { get; }

    /// <summary>When it was sent.</summary>
    public DateTimeOffset Sent { get; }

    /// <summary>The caller's own copy of what it says.</summary>
    public T Value { get; }

    internal Mail Address { get; }
    internal Func<T> Open { get; }
}
