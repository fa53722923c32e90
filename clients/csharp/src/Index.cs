using System.Runtime.CompilerServices;
using Custody.Wire;

namespace Custody;

/// <summary>Selects the entries of an index, in the order of their keys and then of their records' IDs.</summary>
public sealed class Query
{
    /// <summary>The values of the leading paths: numbers, text, booleans or times.</summary>
    public IReadOnlyList<object> Equal { get; set; } = [];

    /// <summary>The least value of the next path. Null is open.</summary>
    public object? From { get; set; }

    /// <summary>The greatest value of the next path. Null is open.</summary>
    public object? To { get; set; }

    /// <summary>Puts the greatest key first.</summary>
    public bool Descending { get; set; }

    /// <summary>The most matches to find. Zero is all of them.</summary>
    public int Limit { get; set; }

    /// <summary>Finds only the matches after the one with this <see cref="Match{T}.Cursor"/>.</summary>
    public string After { get; set; } = "";
}

/// <summary>A record that a query found.</summary>
public sealed class Match<T> : Snapshot<T> where T : class
{
    internal Match(Kind<T> kind, Match match) : base(kind, match.Record) => Cursor = match.Cursor;

    /// <summary>The <see cref="Query.After"/> with which to go on from here.</summary>
    public string Cursor { get; }
}

/// <summary>Finds the records of a kind by what is in them, as last saved.</summary>
public sealed class Index<T> where T : class
{
    private const int PageSize = 100;
    private readonly Kind<T> kind;
    private readonly string name;

    internal Index(Kind<T> kind, string name) => (this.kind, this.name) = (kind, name);

    /// <summary>Returns the record that has a key in a unique index of one path, or throws <see cref="ErrorCode.NotFound"/>.</summary>
    public async Task<Snapshot<T>> GetAsync(object key, CancellationToken cancel = default)
    {
        Snapshot<T>? found = null;
        await foreach (var match in FindAsync(new() { Equal = [key], Limit = 2 }, cancel).ConfigureAwait(false))
        {
            found = found is null ? match : throw CustodyException.Invalid($"several records have that key in the index {name}; use FindAsync");
        }
        return found ?? throw new CustodyException(ErrorCode.NotFound, $"custody: no {kind.Name} has that key in the index {name}") { Kind = kind.Name };
    }

    /// <summary>Streams the matches of a query.</summary>
    public async IAsyncEnumerable<Match<T>> FindAsync(Query query, [EnumeratorCancellation] CancellationToken cancel = default)
    {
        var (asked, left) = (Message(query), query.Limit == 0 ? int.MaxValue : query.Limit);
        object Request(Page last) => new { query = asked, after = last.Next == "" ? query.After : last.Next, limit = Math.Min(left, PageSize) };
        await foreach (var page in kind.Holder.Link.PagesAsync("Find", Request, cancel).ConfigureAwait(false))
        {
            foreach (var match in page.Matches)
            {
                yield return new(kind, match);
                if (--left == 0) yield break;
            }
        }
    }

    /// <summary>Returns how many matches a query has, whatever its limit.</summary>
    public async Task<long> CountAsync(Query query, CancellationToken cancel = default) =>
        (await kind.Holder.Link.CallAsync<Counted>("Count", new { query = Message(query) }, cancel).ConfigureAwait(false)).Count;

    /// <summary>Returns a record's place among the matches of a query, from 1. Equal keys share a rank.</summary>
    public async Task<long> RankAsync(string id, Query query, CancellationToken cancel = default) =>
        (await kind.Holder.Link.CallAsync<Counted>("Rank", new { query = Message(query), id = Json.Name(id) }, cancel).ConfigureAwait(false)).Rank;

    private string? Text(object? key) => key is null ? null : kind.Holder.Serializer.Describe(key);

    private object Message(Query query) =>
        new { kind = kind.Name, index = name, equal = query.Equal.Select(key => Text(key) ?? "null").ToList(), from = Text(query.From), to = Text(query.To), descending = query.Descending };
}
